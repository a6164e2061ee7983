-- The lockfile of each of `roots`: rows of `root`, `package`, `depth` and `parent`, all as package numbers.
-- The root's own row also has the `status` and its `reason`, the requirements that are `unavoidable`, and the
-- crates that were `consulted` for the answer though they may not be in it.
CREATE MACRO internal.lock(roots, packages, steps, fallbacks) AS TABLE
WITH
-- The smaller side of each join stands on its right.
named AS NOT MATERIALIZED (SELECT package, crate, crate || ' ' || version AS title FROM query_table(packages)),
linking AS (SELECT package, crate || ' ' || version AS title, links FROM query_table(packages) WHERE links IS NOT NULL),
beginnings AS MATERIALIZED (
    SELECT package AS root, invalid_reason FROM query_table(packages) JOIN query_table(roots) USING (crate, version)
),
valid_roots AS MATERIALIZED (SELECT root FROM beginnings WHERE invalid_reason IS NULL),
obstacles AS MATERIALIZED (
    SELECT node, live_count, title || ' ' || problem AS reason, dependency
    FROM named
    JOIN (FROM query_table(steps) WHERE problem IS NOT NULL) ON package = (node >> 32)::INTEGER
),

settled AS MATERIALIZED (FROM internal.settle('valid_roots', packages, steps, fallbacks)),
final_nodes AS NOT MATERIALIZED (SELECT root, node FROM settled WHERE node IS NOT NULL),
final_overrides AS MATERIALIZED (SELECT root, requirement, package FROM settled WHERE requirement IS NOT NULL),
members AS MATERIALIZED (FROM internal.shortest_paths('beginnings', 'final_nodes', steps, 'final_overrides')),
overridden_nodes AS (FROM final_nodes SEMI JOIN final_overrides USING (root)),
overridden_steps AS (
    FROM query_table(steps)
    SEMI JOIN (SELECT DISTINCT node FROM overridden_nodes) USING (node)
    WHERE requirement IN (SELECT requirement FROM final_overrides) OR target IN (SELECT package FROM final_overrides)
),

-- What lies behind requirements that have a single candidate is needed however Cargo backtracks.
unforced AS (FROM final_overrides WHERE false),
forced_nodes AS MATERIALIZED (FROM internal.reach('valid_roots', steps, 'unforced', true)),

-- The lowest `rank` names the status.
findings AS (
    SELECT root, 0 AS rank, title || ' is invalid: ' || invalid_reason AS reason
    FROM named JOIN beginnings ON package = root
    WHERE invalid_reason IS NOT NULL
    UNION ALL
    SELECT root, CASE WHEN node >> 32 = root THEN 1 ELSE 2 END, reason
    FROM forced_nodes JOIN obstacles USING (node)
    WHERE live_count = 0
    UNION ALL
    SELECT root, 3, 'version conflict: both ' || low.title || ' and ' || high.title || ' are needed'
    FROM named AS high
    JOIN (FROM named JOIN (FROM settled WHERE rival IS NOT NULL) USING (package)) AS low ON high.package = rival
    UNION ALL
    SELECT root, 4, 'links conflict: both ' || min(title) || ' and ' || max(title) || ' link `' || links || '`'
    FROM members JOIN linking USING (package)
    GROUP BY root, links
    HAVING count(*) > 1
    UNION ALL
    SELECT root, 5, reason FROM final_nodes JOIN obstacles USING (node)
    UNION ALL
    SELECT root, 6, 'dependency cycle: ' || title || ' depends on itself'
    FROM named JOIN internal.cycles('final_nodes', steps, 'final_overrides') USING (package)
    UNION ALL
    -- An override stands only while some requirement still picks that package by itself.
    SELECT root, 7, 'version conflict: ' || title || ' was held down by a package that then dropped out'
    FROM named
    JOIN (
        SELECT root, child AS package
        FROM internal.edges('overridden_nodes', 'overridden_steps', 'final_overrides')
        SEMI JOIN (SELECT DISTINCT root, package AS child FROM final_overrides) USING (root, child)
        GROUP BY root, child
        HAVING NOT bool_or(child = target) AND child <> root
    ) USING (package)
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
    FROM query_table(steps)
    JOIN forced_nodes USING (node)
    WHERE target IS NOT NULL AND request <= 1
    GROUP BY root
),

abandoned_packages AS MATERIALIZED (
    SELECT root, (abandoned >> 32)::INTEGER AS package FROM settled WHERE abandoned IS NOT NULL
),

dropped AS (
    FROM abandoned_packages
    ANTI JOIN (FROM members SEMI JOIN (SELECT DISTINCT root FROM abandoned_packages) USING (root)) USING (root, package)
),

consultations AS (
    SELECT root, list_sort(list(crate)) AS consulted
    FROM (
        SELECT root, crate
        FROM named JOIN dropped USING (package)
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
