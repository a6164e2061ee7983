-- One row per lockfile and crate of which it holds several versions.
-- column locked_versions: The versions that the lockfile holds, lowest first.
CREATE VIEW duplicate_packages AS
-- One pass. For one popular crate, finding the repeats first and joining back took five times as long.
WITH repeated AS (
    SELECT root, root_version, crate, list((version_key, version)) AS keyed
    FROM lockfiles
    JOIN versions USING (crate, version)
    GROUP BY root, root_version, crate
    HAVING count(*) > 1
)

SELECT root, root_version, crate, list_transform(list_sort(keyed), lambda _pair: _pair[2]) AS locked_versions
FROM repeated;
