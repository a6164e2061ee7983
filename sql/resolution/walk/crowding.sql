-- The compatible ranges in which a root has `reached` more than one package, with the `lowest` and the `highest`.
CREATE MACRO internal.crowding(reached, packages) AS TABLE
WITH
held AS NOT MATERIALIZED (
    SELECT root, (node >> 32)::INTEGER AS package FROM query_table(reached) WHERE node & 4294967295 <= 1
),

-- Of two packages one is below the top of its range, and few rows are.
below_top AS MATERIALIZED (
    SELECT root, slot, package FROM held JOIN (FROM query_table(packages) WHERE package < slot) USING (package)
)

SELECT root, slot, min(package) AS lowest, max(package) AS highest
FROM (
    FROM below_top
    UNION ALL
    SELECT root, package, package
    FROM held
    SEMI JOIN (SELECT root, slot AS package FROM below_top) USING (root, package)
)
GROUP BY root, slot
HAVING lowest < highest;
