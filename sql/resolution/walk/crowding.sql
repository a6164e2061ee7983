-- The compatible ranges in which a root has `reached` more than one package, with the `lowest` and the `highest`.
CREATE MACRO internal.crowding(reached, packages) AS TABLE
SELECT root, slot, min(package) AS lowest, max(package) AS highest
FROM query_table(reached)
JOIN query_table(packages) ON package = (node >> 32)::INTEGER
WHERE node & 4294967295 <= 1
GROUP BY root, slot
HAVING lowest < highest;
