-- Rows of `root` and `node`: all that each root of `walkers` reaches over `steps`.
-- `overrides` replaces the pick of a `requirement` by another `package`, for one `root`.
-- With `only_forced`, the walk follows only requirements that have a single candidate.
CREATE MACRO internal.reach(walkers, steps, overrides, only_forced) AS TABLE
WITH RECURSIVE reached(root, node) AS (
    SELECT root, -root::BIGINT FROM query_table(walkers)
    UNION
    SELECT reached.root, internal.node(coalesce(override.package, step.target), step.request)
    FROM reached
    JOIN query_table(steps) AS step USING (node)
    LEFT JOIN query_table(overrides) AS override USING (root, requirement)
    WHERE step.target IS NOT NULL AND (step.live_count = 1 OR NOT only_forced)
)

SELECT root, node FROM reached WHERE node > 0;
