-- One row per release that some requirement could choose, and requirement that it has whatever the features.
-- column rank: The release's number in `internal.wanted_releases`.
-- column requirement: The hash of the dependency and its `req`.
CREATE TABLE internal.firm_needs AS
SELECT rank, unnest(required) AS requirement
FROM internal.needs
JOIN internal.wanted_releases USING (release)
WHERE usable;
