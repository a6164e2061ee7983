-- One row per lockfile and crate of which it holds several versions.
-- column locked_versions: The versions that the lockfile holds, lowest first.
CREATE VIEW duplicate_packages AS
SELECT root, root_version, crate, locked_versions FROM internal.repeated_crates;
