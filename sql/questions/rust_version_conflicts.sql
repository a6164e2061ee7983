-- One row per package that needs a newer Rust than the root of its lockfile declares. The lockfile is the one that
-- Cargo writes when it does not consider `rust_version`.
-- column root_rust_version: The `rust_version` that the root declares.
-- column rust_version: The higher `rust_version` that the package declares.
CREATE VIEW rust_version_conflicts AS
WITH spellings AS MATERIALIZED (
    SELECT rust_version, dense_rank() OVER (ORDER BY rust_version_key(rust_version)) AS place
    FROM (SELECT DISTINCT rust_version FROM versions)
    WHERE rust_version_key(rust_version) IS NOT NULL
),

declared AS NOT MATERIALIZED (
    SELECT crate, version, rust_version, place FROM versions JOIN spellings USING (rust_version)
)

SELECT
    root,
    root_version,
    promised.rust_version AS root_rust_version,
    lockfiles.crate,
    lockfiles.version,
    needed.rust_version,
    depth
FROM lockfiles
JOIN declared AS promised ON promised.crate = root AND promised.version = root_version
JOIN declared AS needed ON needed.crate = lockfiles.crate AND needed.version = lockfiles.version
WHERE needed.place > promised.place;
