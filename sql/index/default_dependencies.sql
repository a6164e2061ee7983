-- One row per dependency that a default version declares on another crate of this index. It is sorted by the
-- dependency, so that the question who depends on a crate reads a small piece of one file.
-- by crate: true
-- column features: The dependency's features that the declaration asks for.
CREATE TABLE internal.default_dependencies AS
SELECT crate, version, dependency, alias, req, kind, optional, default_features, features, target
FROM dependencies
SEMI JOIN (SELECT crate, default_version AS version FROM internal.crate_summaries) USING (crate, version)
WHERE dependency_registry IS NOT NULL AND crate <> dependency
ORDER BY dependency, crate, position;
