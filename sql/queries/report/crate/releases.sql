-- Every release, with a line for each range of compatible versions.
SELECT
    version,
    compatible_range(major, minor, patch) AS version_range,
    published_at,
    prerelease IS NOT NULL AS prerelease,
    yanked,
    rust_version
FROM versions
WHERE crate = $crate AND version_key IS NOT NULL
ORDER BY version_key DESC;
