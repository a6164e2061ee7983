-- One row per distinct requirement on this index.
-- Resolution names a requirement and a release by a hash, which stays the same from one snapshot to the next.
-- key: dependency, req
-- column requirement: The hash of `dependency` and `req`.
CREATE TABLE internal.wanted AS
SELECT dependency, req, hash(dependency, req) AS requirement
FROM (SELECT DISTINCT dependency, req FROM internal.uses);
