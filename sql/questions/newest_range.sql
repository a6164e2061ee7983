-- One row for the crate `name`: the compatible range of its default version, and the key of that
-- range's lowest release. A release with a lower key is in an older range.
CREATE MACRO internal.newest_range(name) AS TABLE
WITH args AS MATERIALIZED (
    FROM internal.named_crate(name)
),

ranges AS (
    SELECT compatible_range(major, minor, patch) AS newest_range, min(version_key) AS newest_range_start
    FROM versions
    JOIN args ON crate = arg_name
    JOIN crates USING (crate)
    GROUP BY newest_range
    HAVING bool_or(version = default_version)
)

-- An aggregate tells the planner that this is one row. It would otherwise hash the large side of every join with it.
SELECT min(arg_name) AS arg_name, min(newest_range) AS newest_range, min(newest_range_start) AS newest_range_start
FROM args
LEFT JOIN ranges ON true;
