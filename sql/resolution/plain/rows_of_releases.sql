-- The rows of a large table that belong to the few releases in the table `releases`.
CREATE MACRO internal.rows_of_releases(large, releases) AS TABLE
WITH
-- The planner takes a recursion for large. It takes a list for small, and then skips the rows of other crates as it scans.
listed AS (SELECT unnest(list(DISTINCT crate)) AS crate FROM query_table(releases))

FROM query_table(large)
JOIN listed USING (crate)
WHERE (hash(crate, version) IN (SELECT hash(crate, version) FROM query_table(releases))) IS true;
