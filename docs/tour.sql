-- A first look at the sample. `make run` prints these, and docs/cookbook.md has more.

-- The default version is the one Cargo would choose, so not the newest pre-release.
SELECT crate, default_version, version_count, last_published_at::DATE AS last_published
FROM crates
ORDER BY crate;

-- The release in which cubecl-hip went from `^` to `=` pins.
SELECT version, change, item AS dependency, old_value, new_value
FROM release_changes('cubecl-hip')
WHERE old_value LIKE '^%' AND new_value LIKE '=%' AND kind = 'normal';

-- The crates that release in lockstep with it.
SELECT crate AS in_lockstep_with_cubecl_hip, shared_count AS shared_releases, last_shared_version
FROM lockstep_crates('cubecl-hip');

-- The dependencies that its default features put into a build, as `cargo tree` would list them.
SELECT dependency AS built_with_cubecl_hip, req
FROM enabled_dependencies('cubecl-hip', '0.9.0')
ORDER BY dependency;
