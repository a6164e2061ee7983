-- The features of `owners`, which has `package`, `crate` and `version`: a row for each, and one for each of its values.
CREATE MACRO internal.feature_tables(owners) AS TABLE
SELECT package, feature, NULL AS kind, NULL AS alias, NULL AS enabled_feature, NULL AS weak
-- A filter on one column reaches the Parquet scan, and that of the join on two does not.
FROM (FROM features WHERE crate IN (SELECT crate FROM query_table(owners)))
JOIN query_table(owners) USING (crate, version)
UNION ALL
SELECT package, feature, kind, alias, enabled_feature, weak
FROM (FROM feature_values WHERE crate IN (SELECT crate FROM query_table(owners)))
JOIN query_table(owners) USING (crate, version);
