-- One row per package in a crate's lockfile, with its licence. Filter by `root`.
-- column license: The package's licence expression as written. NULL where the dump has none, or none was given.
CREATE VIEW lockfile_licenses AS
SELECT root, root_version, crate, version, depth, license
FROM lockfiles
LEFT JOIN version_metadata USING (crate, version);
