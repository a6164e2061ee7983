-- Each `package` that depends on itself in the lockfile of a `root`, which Cargo refuses.
-- `edges` has `root`, `parent` and `child`. `possible` has at least every `parent` and `child` of those, with no root.
CREATE MACRO internal.cycles(edges, possible) AS TABLE
WITH RECURSIVE
-- An edge of a cycle has another before it and after it. Peeling off those that do not leaves next to nothing.
peeling(parent, child, round, before, size) AS (
    SELECT parent, child, 0, NULL::BIGINT, count(*) OVER () FROM query_table(possible)
    UNION ALL
    SELECT parent, child, round + 1, size, count(*) OVER ()
    FROM peeling
    WHERE size IS DISTINCT FROM before
        AND child IN (SELECT parent FROM peeling)
        AND parent IN (SELECT child FROM peeling)
),

suspects AS MATERIALIZED (
    SELECT DISTINCT root, parent, child
    FROM query_table(edges)
    SEMI JOIN (FROM peeling WHERE size = before) USING (parent, child)
),

descent(root, origin, package) AS (
    FROM suspects
    UNION
    SELECT descent.root, origin, child FROM descent JOIN suspects ON suspects.root = descent.root AND parent = package
)

SELECT root, package FROM descent WHERE package = origin;
