-- The rows of `internal.default_dependencies` that are about the crate `name`.
CREATE MACRO internal.default_dependents(name) AS TABLE
WITH args AS MATERIALIZED (
    FROM internal.named_crate(name, or_dependency := true)
)

SELECT declared.*
FROM internal.default_dependencies AS declared
JOIN args ON dependency = arg_name
-- This adds no row. It keeps the check of the name where no release has a dependency, and the join is optimized away.
UNION ALL BY NAME
SELECT arg_name AS crate FROM args WHERE arg_name IS NULL;
