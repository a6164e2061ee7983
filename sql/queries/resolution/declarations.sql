-- The rows of `dependencies` in `chosen`, as the solver loads them. Python fills in the bits of `flags`.
-- Two rows have the same `digest` if Cargo takes them for the same dependency. The digest is never stored.
SELECT
    -- Rows that several releases share have no `release` and no `position`.
    COLUMNS('^(release|position|dependency|alias|req|kind|target|features)$'),
    optional::INTEGER * $optional + default_features::INTEGER * $default_features
        + (dependency_registry IS NULL)::INTEGER * $foreign + (kind = 'build')::INTEGER * $build AS flags,
    hash(dependency, req, kind, target, features, flags, nullif(alias, dependency)) AS digest
FROM chosen
