"""The solver as DuckDB functions and macros."""
