-- The dependencies that `steps` make between the packages of each `root`, from the `nodes` that it reached.
-- A `parent` gets the `child` that `overrides` names for that root, and otherwise the step's own `target`.
CREATE MACRO internal.edges(nodes, steps, overrides) AS TABLE
SELECT root, (node >> 32)::INTEGER AS parent, coalesce(override.package, target) AS child, target
FROM query_table(nodes)
JOIN (FROM query_table(steps) WHERE target IS NOT NULL AND request <= 1) USING (node)
LEFT JOIN query_table(overrides) AS override USING (root, requirement);
