-- Whose lockfile holds the crate: one row per other crate's default version and locked version. Columns: `crate,
-- version, locked_version, depth, parent`, where `parent` is the package that brings it in.
CREATE MACRO transitive_dependents(name) AS TABLE
WITH args AS MATERIALIZED (
    FROM internal.named_crate(name)
)

SELECT root AS crate, root_version AS version, lockfiles.version AS locked_version, depth, parent
FROM lockfiles
JOIN args ON lockfiles.crate = arg_name
WHERE root <> lockfiles.crate;
