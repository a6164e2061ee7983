-- What each row of `wanted` turns on within its own release. `wanted` has `package` and `feature`; `tables` is
-- from `internal.feature_tables`; `optionals` has the `package` and `alias` of each optional dependency.
-- Returns, for each `package` and `wanted_feature`, every `feature` reached with each of its values.
-- A feature without values comes once.
CREATE MACRO internal.feature_closure(wanted, tables, optionals) AS TABLE
WITH RECURSIVE
defined AS MATERIALIZED (
    SELECT DISTINCT package, feature FROM query_table(tables)
),

own_values AS (
    FROM query_table(tables) WHERE kind IS NOT NULL
),

implications AS MATERIALIZED (
    SELECT package, feature, enabled_feature AS implied FROM own_values WHERE kind = 'feature'
    UNION ALL
    -- `a/b` also enables the feature `a`, if `a` is an optional dependency and such a feature exists.
    SELECT own_values.package, own_values.feature, own_values.alias
    FROM own_values
    JOIN (SELECT DISTINCT package, alias FROM query_table(optionals)) USING (package, alias)
    JOIN defined ON defined.package = own_values.package AND defined.feature = own_values.alias
    WHERE kind = 'dependency_feature' AND NOT weak
),

closure(package, wanted_feature, feature) AS (
    SELECT package, feature, feature
    FROM query_table(wanted)
    JOIN defined USING (package, feature)
    WHERE internal.computed((SELECT count(*) FROM implications))
    UNION
    SELECT package, wanted_feature, implied FROM closure JOIN implications USING (package, feature)
)

SELECT package, wanted_feature, feature, kind, alias, enabled_feature, weak
FROM closure
LEFT JOIN own_values USING (package, feature);
