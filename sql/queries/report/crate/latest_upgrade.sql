-- What an upgrade to the default version changes in a build. It starts from the best release of the range before, or
-- else from the release before.
WITH earlier AS (
    SELECT version AS old
    FROM versions
    JOIN (
        SELECT crate, version_key AS newest_key, compatible_range(major, minor, patch) AS newest_range
        FROM versions JOIN crates USING (crate)
        WHERE crate = $crate AND version = default_version
    ) USING (crate)
    WHERE crate = $crate AND version_key < newest_key AND NOT yanked AND prerelease IS NULL AND invalid_reason IS NULL
    ORDER BY compatible_range(major, minor, patch) = newest_range, version_key DESC
    LIMIT 1
)
SELECT
    crate,
    change AS what_happens,
    old_version,
    new_version,
    nullif(array_to_string(advisories_closed, ', '), '') AS closes,
    nullif(array_to_string(advisories_opened, ', '), '') AS opens
FROM earlier, upgrade_diff($crate, earlier.old, NULL)
ORDER BY crate <> $crate, closes IS NULL AND opens IS NULL, change, crate, old_version, new_version;
