-- Forces DuckDB to compute a CTE once: `internal.computed((SELECT count(*) FROM x))` is always true, and reads `x`.
-- A catalog that DuckDB 1.4 can open does not keep MATERIALIZED, and a CTE with one reader is inlined into it: in a
-- recursion it then scans its Parquet files in every round, which made `resolve` four times slower.
CREATE MACRO internal.computed(row_count) AS row_count >= 0;
