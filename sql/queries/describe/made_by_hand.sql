-- One row per table, view or macro that a user created in the catalog itself. $known lists the names that a build made.
WITH objects AS (
    SELECT database_name, schema_name, table_name AS name, 'table' AS kind, comment, sql
    FROM duckdb_tables()
    UNION ALL
    SELECT database_name, schema_name, view_name, 'view', comment, sql
    FROM duckdb_views()
    WHERE NOT internal
    UNION ALL
    SELECT
        database_name, schema_name, function_name, replace(function_type, '_', ' '), comment,
        format(
            'CREATE MACRO {}({}) AS {}{}',
            function_name, array_to_string(parameters, ', '), if(function_type = 'macro', '', 'TABLE '), macro_definition
        )
    FROM duckdb_functions()
    WHERE NOT internal
)
SELECT DISTINCT name, kind, coalesce(comment, 'Made by hand in the catalog.') AS description, coalesce(sql, '') AS sql
FROM objects
WHERE database_name = current_database() AND schema_name = 'main' AND NOT list_contains($known, lower(name));
