-- One row per flaw and affected package in a crate's lockfile. At depth 0 the crate itself is affected.
-- key: root, advisory, crate, version
-- partitioned: true
-- column advisory: The advisory's identifier, such as `RUSTSEC-2020-0071`.
-- column kind: The advisory's kind: `vulnerability`, `unsound`, `unmaintained` or `notice`.
CREATE TABLE exposure AS
SELECT root, root_version, advisory, crate, version, kind, depth, parent, parent_version, is_built
FROM lockfiles
JOIN affected_versions USING (crate, version);
