-- Rows of `root` and `node`: all that each root of `walkers` reaches over `moves`.
-- `overrides` replaces the pick of a `requirement` by another `package`, for one `root`.
CREATE MACRO internal.reach(walkers, moves, overrides) AS TABLE
WITH RECURSIVE reached(root, node) AS (
    SELECT root, -root::BIGINT FROM query_table(walkers)
    UNION
    SELECT reached.root, internal.node(coalesce(override.package, move.target), move.request)
    FROM reached
    JOIN query_table(moves) AS move USING (node)
    LEFT JOIN query_table(overrides) AS override USING (root, requirement)
)

SELECT root, node FROM reached WHERE node > 0;
