-- Who depends on the crate directly: one row per declaration in another crate's default version, or with
-- `any_release` in any of its releases. Columns: `crate, version, alias, req, kind, optional, default_features,
-- features, target`.
CREATE MACRO dependents(name, any_release := false) AS TABLE
WITH options AS (
    SELECT any_release AS arg_any_release
),

args AS MATERIALIZED (
    SELECT arg_name, arg_any_release FROM internal.named_crate(name, or_dependency := true), options
)

SELECT crate, version, alias, req, kind, optional, default_features, features, target
FROM dependencies
JOIN args ON dependency = arg_name
JOIN crates USING (crate)
WHERE dependency_registry IS NOT NULL AND crate <> dependency AND (arg_any_release OR version = default_version)
-- This adds no row. It keeps the check of the name where no release has a dependency, and the join is optimized away.
UNION ALL BY NAME
SELECT arg_name AS crate FROM args WHERE arg_name IS NULL;
