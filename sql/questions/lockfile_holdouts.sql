-- Which releases keep an older range of the crate in lockfiles: one row per release and requirement, the most locked
-- first. Columns: `crate, version, req, lockfile_count, locked_range, moved_on_version`. The count includes the crate's
-- own lockfile. `moved_on_version` is its first later release, valid and not yanked, that needs no older range any
-- more. It is NULL if there is none. Lockfiles have default features, so what only other features need is not counted.
CREATE MACRO lockfile_holdouts(name) AS TABLE
WITH args AS MATERIALIZED (
    FROM internal.newest_range(name)
),

older AS MATERIALIZED (
    SELECT
        arg_name AS dependency, version AS dependency_version, version_key,
        compatible_range(major, minor, patch) AS locked_range
    FROM versions
    JOIN args ON crate = arg_name
    WHERE version_key < newest_range_start
),

bounds AS MATERIALIZED (
    SELECT
        req,
        internal.req_bounds(req).low <= (SELECT max(version_key) FROM older) AS may_hold_older,
        -- A requirement that no usable release matches is no way forward either.
        best_version IS NULL OR best_version IN (SELECT dependency_version FROM older) AS lags
    FROM requirements
    JOIN args ON dependency = arg_name
),

declared AS MATERIALIZED (
    SELECT crate, version, bool_or(may_hold_older) AS may_hold_older, bool_or(lags) AS lags
    FROM dependencies
    JOIN args ON dependency = arg_name
    JOIN (FROM bounds WHERE may_hold_older OR lags) USING (req)
    WHERE kind <> 'dev' AND dependency_registry IS NOT NULL
    GROUP BY crate, version
),

-- These are the rows of `lockfile_edges`. A release has the same edges in most lockfiles, so they are counted first.
variants AS (
    SELECT crate, version, edges, count(*) AS root_count
    FROM internal.locked_edges
    -- As a list, the planner takes these crates for few, and skips the rows of all others as it scans.
    JOIN (SELECT unnest(list(DISTINCT crate)) AS crate FROM declared WHERE may_hold_older) USING (crate)
    GROUP BY crate, version, edges
),

holding AS MATERIALIZED (
    SELECT crate, version, req, locked_range, sum(root_count)::INTEGER AS lockfile_count
    FROM (
        SELECT DISTINCT crate, version, edges, root_count, req, locked_range
        FROM (SELECT *, unnest(internal.edges_in(edges), recursive := true) FROM variants)
        JOIN older USING (dependency, dependency_version)
    )
    GROUP BY crate, version, req, locked_range
),

histories AS (
    SELECT
        crate,
        version,
        first(CASE WHEN lags IS NULL AND internal.is_candidate(invalid_reason, yanked) THEN version END IGNORE NULLS)
            OVER (PARTITION BY crate ORDER BY version_key ROWS BETWEEN 1 FOLLOWING AND UNBOUNDED FOLLOWING)
            AS moved_on_version
    FROM versions
    JOIN (SELECT DISTINCT crate FROM holding) USING (crate)
    LEFT JOIN (FROM declared WHERE lags) USING (crate, version)
)

SELECT crate, version, req, lockfile_count, locked_range, moved_on_version
FROM holding
JOIN histories USING (crate, version)
-- This adds no row. It keeps the check of the name where no lockfile has an edge.
UNION ALL BY NAME
SELECT arg_name AS crate FROM args WHERE arg_name IS NULL
ORDER BY lockfile_count DESC, crate, version, req;
