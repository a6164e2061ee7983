-- The rows of `project_packages`: the given packages, with the newest versions that each could move to.
-- $packages is JSON with a list for each package: the table's first six columns, and the warehouse's crate or NULL.
WITH packages AS MATERIALIZED (
    SELECT
        package[1] AS project,
        package[2] AS name,
        package[3] AS locked_version,
        package[4] AS source,
        package[5]::INTEGER AS depth,
        package[6] AS scope,
        package[7] AS crate
    FROM unnest(from_json($packages, '[["TEXT"]]')) AS given(package)
),

locked AS MATERIALIZED (
    SELECT crate, locked_version, semver_key(locked_version) AS locked_key, internal.version_parts(locked_version) AS parts
    FROM (SELECT DISTINCT crate, locked_version FROM packages)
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

SELECT project, name, locked_version, source, depth, scope, newest_compatible, newest
FROM packages
LEFT JOIN newest_versions USING (crate, locked_version);
