-- The packages that the default version locks with its default features, for every target, and whether a build compiles each.
SELECT crate, version, depth, parent AS brought_in_by, is_built
FROM lockfiles
WHERE root = $crate
ORDER BY depth, crate, semver_key(version);
