-- One row per name that Tab completes, with its description: the warehouse's own, then columns, keywords and functions.
WITH names AS (
    SELECT view_name AS name, comment AS about, 1 AS rank FROM duckdb_views() WHERE NOT internal AND schema_name = 'main'
    UNION ALL
    SELECT table_name, comment, 1 FROM duckdb_tables() WHERE schema_name = 'main'
    UNION ALL
    SELECT column_name, 'column', 2 FROM duckdb_columns() WHERE NOT internal AND schema_name = 'main'
    UNION ALL
    SELECT upper(keyword_name), 'keyword', 3 FROM duckdb_keywords()
    UNION ALL
    SELECT function_name, coalesce(comment, description), if(internal, 4, 1)
    FROM duckdb_functions()
    WHERE schema_name = 'main'
)

SELECT name, any_value(about ORDER BY rank) AS about
FROM names
GROUP BY name
ORDER BY min(rank), name;
