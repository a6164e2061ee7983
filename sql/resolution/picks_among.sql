-- One row per `dependency` and `req` of the table `wanted`, with its matches among the releases of the table `offered`.
-- `offered` has the columns of `versions`, and the result has those of `internal.picks`.
CREATE MACRO internal.picks_among(wanted, offered) AS TABLE
WITH
bounds AS MATERIALIZED (
    SELECT *, CASE WHEN internal.series(low) = internal.series(high) THEN internal.series(low) END AS series
    FROM (SELECT req, unnest(internal.req_bounds(req)) FROM (SELECT DISTINCT req FROM query_table(wanted)))
),

-- Numbers are quicker to group by than texts.
asked AS MATERIALIZED (
    SELECT (row_number() OVER ())::INTEGER AS requirement, dependency, bounds.*
    FROM query_table(wanted)
    JOIN bounds USING (req)
),

ranked AS MATERIALIZED (
    SELECT
        (row_number() OVER (ORDER BY crate, version_key))::INTEGER AS rank,
        crate,
        version,
        version_key,
        internal.is_candidate(invalid_reason, yanked) AS usable,
        invalid_reason IS NULL AS valid
    FROM query_table(offered)
    WHERE version_key IS NOT NULL AND crate IN (SELECT dependency FROM asked)
),

-- Nearly every requirement stays within one series, and need not meet the crate's other releases.
matches AS (
    SELECT requirement, rank, usable, valid
    FROM asked
    JOIN ranked ON crate = dependency AND series = internal.series(version_key)
    WHERE internal.within(version_key, low, high, prerelease_numbers)
    UNION ALL
    SELECT requirement, rank, usable, valid
    FROM asked
    JOIN ranked ON crate = dependency
    WHERE series IS NULL AND internal.within(version_key, low, high, prerelease_numbers)
),

counted AS (
    SELECT
        requirement,
        count(*)::INTEGER AS match_count,
        sum(usable::INTEGER)::INTEGER AS candidate_count,
        bool_or(valid) AS has_valid_match,
        max(CASE WHEN usable THEN rank END) AS rank
    FROM matches
    GROUP BY requirement
)

SELECT
    dependency,
    req,
    CASE WHEN low IS NOT NULL THEN coalesce(match_count, 0) END AS match_count,
    coalesce(candidate_count, 0) AS candidate_count,
    coalesce(has_valid_match, false) AS has_valid_match,
    best.version AS best_version
FROM asked
LEFT JOIN counted USING (requirement)
LEFT JOIN ranked AS best USING (rank);
