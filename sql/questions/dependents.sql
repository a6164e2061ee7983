-- Who depends on the crate directly: one row per declaration in another crate's default version, or with
-- `any_release` in any of its releases. Columns: `crate, version, alias, req, kind, optional, default_features,
-- features, target`.
CREATE MACRO dependents(name, any_release := false) AS TABLE
WITH
-- With a constant `any_release`, the planner drops one of the two ways.
only_defaults AS NOT MATERIALIZED (SELECT true WHERE any_release::BOOLEAN IS NOT true),
all_releases AS NOT MATERIALIZED (SELECT true WHERE any_release::BOOLEAN),

args AS MATERIALIZED (
    FROM internal.named_crate(name, or_dependency := true)
)

SELECT crate, version, alias, req, kind, optional, default_features, features, target
FROM (
    FROM internal.default_dependencies JOIN (SELECT arg_name FROM args, only_defaults) ON dependency = arg_name
    UNION ALL BY NAME
    FROM dependencies
    JOIN (SELECT arg_name FROM args, all_releases) ON dependency = arg_name
    WHERE dependency_registry IS NOT NULL AND crate <> dependency
)
-- This adds no row. It keeps the check of the name where no release has a dependency, and the join is optimized away.
UNION ALL BY NAME
SELECT arg_name AS crate FROM args WHERE arg_name IS NULL;
