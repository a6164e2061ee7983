-- One row per lockfile and crate of which it holds several versions.
-- column locked_versions: The versions that the lockfile holds, lowest first.
CREATE VIEW duplicate_packages AS
WITH repeated AS (
    SELECT root, crate FROM lockfiles GROUP BY root, crate HAVING count(*) > 1
)

SELECT root, root_version, crate, list(version ORDER BY version_key) AS locked_versions
FROM lockfiles
JOIN repeated USING (root, crate)
JOIN versions USING (crate, version)
GROUP BY root, root_version, crate;
