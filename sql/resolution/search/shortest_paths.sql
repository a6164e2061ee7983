-- Each `package` in the lockfile of a root of `walkers`, with its `depth` and its lowest `parent` on a shortest path.
-- `nodes` is what `internal.reach` gave for these `steps` and `overrides`.
CREATE MACRO internal.shortest_paths(walkers, nodes, steps, overrides) AS TABLE
WITH RECURSIVE
all_edges AS MATERIALIZED (FROM internal.edges(nodes, steps, overrides)),

-- Only new keys are ever returned, which is the use of USING KEY that DuckDB 1.4, 1.5 and 2.0 agree on.
placed(root, package, depth, parent) USING KEY (root, package) AS (
    SELECT root, root, 0, NULL::INTEGER
    FROM query_table(walkers)
    WHERE internal.computed((SELECT count(*) FROM all_edges))
    UNION
    SELECT edge.root, edge.child, min(placed.depth) + 1, min(edge.parent)
    FROM placed
    JOIN all_edges AS edge ON edge.root = placed.root AND edge.parent = placed.package
    ANTI JOIN recurring.placed AS known ON known.root = edge.root AND known.package = edge.child
    GROUP BY edge.root, edge.child
)

SELECT root, package, depth, parent FROM placed;
