-- One row per declared dependency that a lockfile satisfies. A filter on `root` or `crate` spares most of the reading.
-- column dependency_version: The version of the dependency that the lockfile holds for this declaration.
-- column kind: `normal` or `build`.
CREATE VIEW lockfile_edges AS
SELECT root, root_version, crate, version, unnest(internal.edges_in(edges), recursive := true)
FROM internal.locked_edges;
