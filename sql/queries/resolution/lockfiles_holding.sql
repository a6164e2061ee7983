-- The roots whose stored lockfile holds the release $crate $version. A NULL version means the default one.
-- Only these can break when that release is yanked: any other lockfile is still a solution without it.
SELECT root, root_version
FROM lockfiles
WHERE crate = $crate AND depth > 0
    AND version = coalesce($version::VARCHAR, (SELECT default_version FROM crates WHERE crate = $crate))
    AND root IN (SELECT crate FROM resolutions WHERE status <> 'unresolvable')
ORDER BY root
