-- The packages that the default version locks with its default features, for every target.
SELECT crate, version, depth, parent AS brought_in_by
FROM lockfiles
WHERE root = $crate
ORDER BY depth, crate, semver_key(version);
