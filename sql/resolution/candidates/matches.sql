-- One row per requirement and release that satisfies it.
-- column requirement: The hash of the dependency and its `req`.
-- column rank: The release's number in `internal.wanted_releases`.
-- column usable: Whether Cargo may choose the release: it is valid and not yanked.
CREATE TABLE internal.matches AS
WITH bounds AS MATERIALIZED (
    SELECT *, CASE WHEN internal.series(low) = internal.series(high) THEN internal.series(low) END AS series
    FROM (SELECT req, unnest(internal.req_bounds(req)) FROM (SELECT DISTINCT req FROM internal.wanted))
),

asked AS MATERIALIZED (
    FROM internal.wanted JOIN bounds USING (req)
)

-- Nearly every requirement stays within one series, and need not meet the crate's other releases.
SELECT requirement, rank, usable, yanked
FROM asked
JOIN internal.wanted_releases ON crate = dependency AND series = internal.series(version_key)
WHERE internal.within(version_key, low, high, prerelease_numbers)
UNION ALL
SELECT requirement, rank, usable, yanked
FROM asked
JOIN internal.wanted_releases ON crate = dependency
WHERE series IS NULL AND internal.within(version_key, low, high, prerelease_numbers);
