-- The lockfile of each of `roots`: rows of `root`, `package`, `depth` and `parent`, all as package numbers.
-- The root's own row also has the `status` and its `reason`, the requirements that are `unavoidable`, and the
-- crates that were `consulted` for the answer though they may not be in it.
CREATE MACRO internal.lock(roots, packages, steps, fallbacks) AS TABLE
WITH
named AS MATERIALIZED (SELECT package, crate, crate || ' ' || version AS title, links FROM query_table(packages)),
beginnings AS MATERIALIZED (
    SELECT package AS root, invalid_reason FROM query_table(roots) JOIN query_table(packages) USING (crate, version)
),
valid_roots AS MATERIALIZED (SELECT root FROM beginnings WHERE invalid_reason IS NULL),
all_moves AS MATERIALIZED (
    SELECT node, requirement, target, request, live_count FROM query_table(steps) WHERE target IS NOT NULL
),
obstacles AS MATERIALIZED (
    SELECT node, live_count, title || ' ' || problem AS reason, dependency
    FROM query_table(steps)
    JOIN named ON package = (node >> 32)::INTEGER
    WHERE problem IS NOT NULL
),

settled AS MATERIALIZED (FROM internal.settle('valid_roots', packages, 'all_moves', fallbacks)),
final_nodes AS NOT MATERIALIZED (SELECT root, node FROM settled WHERE node IS NOT NULL),
final_overrides AS MATERIALIZED (SELECT root, requirement, package FROM settled WHERE requirement IS NOT NULL),
package_edges AS MATERIALIZED (
    SELECT root, (node >> 32)::INTEGER AS parent, coalesce(final_overrides.package, target) AS child, target
    FROM final_nodes
    JOIN (FROM all_moves WHERE request <= 1) USING (node)
    LEFT JOIN final_overrides USING (root, requirement)
),
possible_edges AS (
    SELECT (node >> 32)::INTEGER AS parent, target AS child FROM all_moves WHERE request <= 1 AND node > 0
    UNION
    SELECT parent, child FROM package_edges WHERE child <> target
),
members AS MATERIALIZED (FROM internal.shortest_paths('beginnings', 'package_edges')),

-- What lies behind requirements that have a single candidate is needed however Cargo backtracks.
forced_moves AS MATERIALIZED (FROM all_moves WHERE live_count = 1),
unforced AS (FROM final_overrides WHERE false),
forced_nodes AS MATERIALIZED (FROM internal.reach('valid_roots', 'forced_moves', 'unforced')),

-- The lowest `rank` names the status.
findings AS (
    SELECT root, 0 AS rank, title || ' is invalid: ' || invalid_reason AS reason
    FROM beginnings JOIN named ON package = root
    WHERE invalid_reason IS NOT NULL
    UNION ALL
    SELECT root, CASE WHEN node >> 32 = root THEN 1 ELSE 2 END, reason
    FROM forced_nodes JOIN obstacles USING (node)
    WHERE live_count = 0
    UNION ALL
    SELECT root, 3, 'version conflict: both ' || low.title || ' and ' || high.title || ' are needed'
    FROM settled
    JOIN named AS low USING (package)
    JOIN named AS high ON high.package = rival
    UNION ALL
    SELECT root, 4, 'links conflict: both ' || min(title) || ' and ' || max(title) || ' link `' || links || '`'
    FROM members JOIN named USING (package)
    WHERE links IS NOT NULL
    GROUP BY root, links
    HAVING count(*) > 1
    UNION ALL
    SELECT root, 5, reason FROM final_nodes JOIN obstacles USING (node)
    UNION ALL
    SELECT root, 6, 'dependency cycle: ' || title || ' depends on itself'
    FROM internal.cycles('package_edges', 'possible_edges') JOIN named USING (package)
    UNION ALL
    -- An override stands only while some requirement still picks that package by itself.
    SELECT root, 7, 'version conflict: ' || title || ' was held down by a package that then dropped out'
    FROM (
        SELECT root, child AS package
        FROM package_edges
        SEMI JOIN (SELECT DISTINCT root, package AS child FROM final_overrides) USING (root, child)
        GROUP BY root, child
        HAVING NOT bool_or(child = target) AND child <> root
    )
    JOIN named USING (package)
),

verdicts AS (
    SELECT
        root,
        CASE WHEN min(rank) <= 2 THEN 'unresolvable' ELSE 'approximate' END AS status,
        min(rank || reason)[2:] AS reason
    FROM findings
    GROUP BY root
),

unavoidables AS (
    SELECT root, list_sort(list_distinct(list(requirement))) AS unavoidable
    FROM forced_nodes JOIN (FROM all_moves WHERE request <= 1) USING (node)
    GROUP BY root
),

consultations AS (
    SELECT root, list_sort(list(crate)) AS consulted
    FROM (
        SELECT root, crate
        FROM (SELECT root, (abandoned >> 32)::INTEGER AS package FROM settled WHERE abandoned IS NOT NULL)
        ANTI JOIN (FROM members SEMI JOIN final_overrides USING (root)) USING (root, package)
        JOIN named USING (package)
        UNION
        SELECT root, dependency
        FROM settled JOIN obstacles ON obstacles.node = coalesce(settled.node, abandoned)
        WHERE dependency IS NOT NULL
    )
    GROUP BY root
)

SELECT root, package, depth, parent FROM members WHERE depth > 0
UNION ALL BY NAME
SELECT root, root AS package, 0 AS depth, coalesce(status, 'exact') AS status, reason, unavoidable, consulted
FROM beginnings
LEFT JOIN verdicts USING (root)
LEFT JOIN unavoidables USING (root)
LEFT JOIN consultations USING (root);
