-- Each `package` that a root of `walkers` reaches over `edges`, with its `depth` and its `parent` on a shortest path.
CREATE MACRO internal.shortest_paths(walkers, edges) AS TABLE
-- Only new keys are ever returned, which is the use of USING KEY that DuckDB 1.4, 1.5 and 2.0 agree on.
WITH RECURSIVE placed(root, package, depth, parent) USING KEY (root, package) AS (
    SELECT root, root, 0, NULL::INTEGER FROM query_table(walkers)
    UNION
    FROM (
        WITH offers AS MATERIALIZED (
            SELECT edge.root, edge.child AS package, min(placed.depth) + 1 AS depth, min(edge.parent) AS parent
            FROM placed
            JOIN query_table(edges) AS edge ON edge.root = placed.root AND edge.parent = placed.package
            GROUP BY edge.root, edge.child
        )

        -- An inner join looks its keys up. An anti join would read all that is placed again in every round.
        FROM offers
        ANTI JOIN (SELECT root, package FROM offers JOIN recurring.placed USING (root, package)) USING (root, package)
    )
)

SELECT root, package, depth, parent FROM placed;
