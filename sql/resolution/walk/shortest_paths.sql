-- Each `package` that a root of `walkers` reaches over `edges`, with its `depth` and its `parent` on a shortest path.
CREATE MACRO internal.shortest_paths(walkers, edges) AS TABLE
-- Only new keys are ever returned, which is the use of USING KEY that DuckDB 1.4, 1.5 and 2.0 agree on.
WITH RECURSIVE placed(root, package, depth, parent) USING KEY (root, package) AS (
    SELECT root, root, 0, NULL::INTEGER FROM query_table(walkers)
    UNION
    SELECT edge.root, edge.child, min(placed.depth) + 1, min(edge.parent)
    FROM placed
    JOIN query_table(edges) AS edge ON edge.root = placed.root AND edge.parent = placed.package
    ANTI JOIN recurring.placed AS known ON known.root = edge.root AND known.package = edge.child
    GROUP BY edge.root, edge.child
)

SELECT root, package, depth, parent FROM placed;
