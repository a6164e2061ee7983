-- Whose lockfile holds the crate: one row per other crate's default version and locked version. Columns: `crate,
-- version, locked_version, depth, parent`, where `parent` is the package that brings it in.
CREATE MACRO transitive_dependents(name) AS TABLE
WITH args AS MATERIALIZED (
    FROM internal.named_crate(name)
)

-- Each column of `lockfiles` costs a fifth of the time, so the root's version comes from `crates`.
SELECT root AS crate, default_version AS version, locked_version, depth, parent
FROM (
    SELECT root, version AS locked_version, depth, parent
    FROM lockfiles
    JOIN args ON crate = arg_name
    WHERE root <> crate
)
JOIN crates ON crates.crate = root;
