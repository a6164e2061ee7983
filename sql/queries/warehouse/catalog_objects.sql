-- One row per table, view and macro of the open database: its name, the keyword that drops it, and its comment.
SELECT DISTINCT lower(if(schema_name = 'main', name, schema_name || '.' || name)) AS name, keyword, comment
FROM (
    SELECT database_name, schema_name, table_name AS name, 'TABLE' AS keyword, comment
    FROM duckdb_tables()
    UNION ALL
    SELECT database_name, schema_name, view_name, 'VIEW', comment
    FROM duckdb_views()
    WHERE NOT internal
    UNION ALL
    SELECT database_name, schema_name, function_name, if(function_type = 'macro', 'MACRO', 'MACRO TABLE'), comment
    FROM duckdb_functions()
    WHERE NOT internal
)
WHERE database_name = current_database()
ORDER BY name, keyword
