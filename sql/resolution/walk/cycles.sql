-- Each `package` that depends on itself in the lockfile of a `root`, which Cargo refuses.
-- `nodes` is what `internal.reach` gave for these `steps` and `overrides`.
CREATE MACRO internal.cycles(nodes, steps, overrides) AS TABLE
WITH RECURSIVE
taken AS MATERIALIZED (
    SELECT node, requirement, target, request, (node >> 32)::INTEGER AS parent
    FROM query_table(steps)
    SEMI JOIN (SELECT DISTINCT node FROM query_table(nodes)) USING (node)
    WHERE target IS NOT NULL AND request <= 1
),

-- The edges of all the roots together.
possible AS MATERIALIZED (
    SELECT parent, target AS child FROM taken
    UNION ALL
    SELECT parent, package
    FROM taken
    JOIN (SELECT DISTINCT requirement, package FROM query_table(overrides)) USING (requirement)
),

-- An edge of a cycle has another before it and after it. Peeling off those that do not leaves next to nothing.
peeling(parent, child, before, size) AS (
    SELECT parent, child, NULL::BIGINT, count(*) OVER ()
    FROM (SELECT DISTINCT parent, child FROM possible WHERE parent IN (SELECT DISTINCT child FROM possible))
    UNION ALL
    SELECT parent, child, size, count(*) OVER ()
    FROM peeling
    WHERE size IS DISTINCT FROM before
        AND child IN (SELECT DISTINCT parent FROM peeling)
        AND parent IN (SELECT DISTINCT child FROM peeling)
),

circling AS MATERIALIZED (SELECT parent, child FROM peeling WHERE size = before),
circling_steps AS (FROM taken SEMI JOIN circling USING (parent)),

suspects AS MATERIALIZED (
    SELECT DISTINCT root, parent, child
    FROM internal.edges(nodes, 'circling_steps', overrides)
    SEMI JOIN circling USING (parent, child)
),

descent(root, origin, package) AS (
    FROM suspects
    UNION
    SELECT descent.root, origin, child FROM descent JOIN suspects ON suspects.root = descent.root AND parent = package
)

SELECT root, package FROM descent WHERE package = origin;
