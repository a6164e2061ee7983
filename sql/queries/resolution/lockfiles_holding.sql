-- The roots whose stored lockfile holds the release $crate $version. A NULL version means the default one.
-- Only these can break when that release is yanked: any other lockfile is still a solution without it.
SELECT root AS crate, root_version AS version
FROM lockfiles
WHERE lockfiles.crate = $crate AND depth > 0
    AND lockfiles.version = coalesce($version::VARCHAR, (SELECT default_version FROM crates WHERE crate = $crate))
    AND root IN (SELECT crate FROM resolutions WHERE status <> 'unresolvable')
ORDER BY root
