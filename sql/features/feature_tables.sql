-- The features of `owners`, which has `package`, `crate` and `version`: a row for each, and one for each of its values.
CREATE MACRO internal.feature_tables(owners) AS TABLE
SELECT package, feature, NULL AS kind, NULL AS alias, NULL AS enabled_feature, NULL AS weak
FROM features
JOIN query_table(owners) USING (crate, version)
UNION ALL
SELECT package, feature, kind, alias, enabled_feature, weak
FROM feature_values
JOIN query_table(owners) USING (crate, version);
