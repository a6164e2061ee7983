-- The rows of `project_packages`: those of `packages` that a lockfile holds, with the newest versions of each.
WITH locked AS MATERIALIZED (
    SELECT crate, version AS locked_version, version_key AS locked_key, internal.version_parts(version) AS parts
    FROM (SELECT DISTINCT crate, version, version_key FROM packages)
),

compared AS (
    SELECT
        crate,
        locked_version,
        {version_key: version_key, version: version} AS release,
        version_key > locked_key AND prerelease IS NULL AND invalid_reason IS NULL AND NOT yanked AS is_newer,
        compatible_range(major, minor, patch) = compatible_range(parts.major, parts.minor, parts.patch) AS is_compatible
    FROM versions
    JOIN locked USING (crate)
),

newest_versions AS (
    SELECT
        crate,
        locked_version,
        coalesce((max(release) FILTER (is_newer AND is_compatible)).version, locked_version) AS newest_compatible,
        coalesce((max(release) FILTER (is_newer)).version, locked_version) AS newest
    FROM compared
    GROUP BY crate, locked_version
)

SELECT project, name AS crate, version, source, depth, scope, newest_compatible, newest
FROM packages
LEFT JOIN newest_versions ON newest_versions.crate = packages.crate AND locked_version = version
WHERE depth IS NOT NULL
ORDER BY project, name, version, source NULLS FIRST;
