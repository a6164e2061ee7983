-- One row per crate and requirement on this index that any of its releases declares.
-- key: crate, dependency, req
-- partitioned: true
-- column in_default: Whether the crate's default version declares it.
CREATE TABLE internal.uses AS
WITH defaults AS (
    SELECT crate, arg_max(version, internal.default_rank(invalid_reason, yanked, prerelease, version_key, version)) AS default_version
    FROM versions
    GROUP BY crate
)

SELECT crate, dependency, req, bool_or(version = default_version) AS in_default
FROM dependencies
JOIN defaults USING (crate)
WHERE registry IS NULL
GROUP BY crate, dependency, req;
