-- One row per view of the catalog, with a select list that has the view's columns and types, and NULL in each.
SELECT
    if(schema_name = 'main', table_name, schema_name || '.' || table_name) AS name,
    string_agg(
        format('NULL::{} AS "{}"', data_type, replace(column_name, '"', '""')), ', ' ORDER BY column_index
    ) AS nulls
FROM duckdb_columns()
WHERE database_name = current_database() AND NOT internal
GROUP BY name;
