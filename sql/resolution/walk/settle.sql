-- Walks each root until it has one package per compatible range, in at most three passes.
-- Where a pass finds several, the next takes the lowest for every requirement that it satisfies.
-- Rows of a `root` hold one of: a `node` of its last pass; an override of a `requirement` by a `package` in that
-- pass; a node of an earlier pass, as `abandoned`; or a `package` that clashes with a `rival`.
CREATE MACRO internal.settle(first_walkers, packages, steps, fallbacks) AS TABLE
WITH
no_overrides AS (SELECT 0 AS root, 0::UBIGINT AS requirement, 0 AS package WHERE false),
first_pass AS MATERIALIZED (FROM internal.reach(first_walkers, steps, 'no_overrides', false)),
first_pins AS MATERIALIZED (FROM internal.crowding('first_pass', packages)),

second_overrides AS MATERIALIZED (
    SELECT root, requirement, package FROM query_table(fallbacks) JOIN first_pins ON package = lowest
),
second_walkers AS MATERIALIZED (SELECT DISTINCT root FROM first_pins),
second_pass AS MATERIALIZED (FROM internal.reach('second_walkers', steps, 'second_overrides', false)),
second_pins AS MATERIALIZED (FROM internal.crowding('second_pass', packages)),

third_walkers AS MATERIALIZED (SELECT DISTINCT root FROM second_pins ANTI JOIN first_pins USING (root, lowest)),
third_overrides AS MATERIALIZED (
    SELECT root, requirement, min(package) AS package
    FROM (FROM first_pins UNION ALL FROM second_pins)
    SEMI JOIN third_walkers USING (root)
    JOIN query_table(fallbacks) ON package = lowest
    GROUP BY root, requirement
),
third_pass AS MATERIALIZED (FROM internal.reach('third_walkers', steps, 'third_overrides', false))

FROM first_pass ANTI JOIN second_walkers USING (root)
UNION ALL BY NAME
FROM second_pass ANTI JOIN third_walkers USING (root)
UNION ALL BY NAME
FROM third_pass
UNION ALL BY NAME
FROM second_overrides ANTI JOIN third_walkers USING (root)
UNION ALL BY NAME
FROM third_overrides
UNION ALL BY NAME
SELECT root, node AS abandoned FROM first_pass SEMI JOIN second_walkers USING (root)
UNION ALL BY NAME
SELECT root, node AS abandoned FROM second_pass SEMI JOIN third_walkers USING (root)
UNION ALL BY NAME
SELECT root, lowest AS package, highest AS rival FROM second_pins ANTI JOIN third_walkers USING (root)
UNION ALL BY NAME
SELECT root, lowest AS package, highest AS rival FROM internal.crowding('third_pass', packages);
