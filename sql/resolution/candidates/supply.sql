-- One row per distinct requirement on this index, with what there is to satisfy it.
-- column requirement: The hash of `dependency` and `req`.
-- column match_count: How many releases satisfy it, yanked ones included. NULL for an invalid requirement.
-- column candidate_count: How many of those Cargo may choose.
-- column shortage: Why there is no candidate, or NULL.
CREATE TABLE internal.supply AS
WITH matched AS (
    SELECT
        requirement,
        count(*)::INTEGER AS match_count,
        sum(usable::INTEGER)::INTEGER AS candidate_count,
        bool_and(yanked) AS all_yanked,
        max(CASE WHEN usable THEN rank END) AS rank
    FROM internal.matches
    GROUP BY requirement
),

judged AS MATERIALIZED (
    SELECT req, internal.is_req(req) AS valid FROM (SELECT DISTINCT req FROM internal.wanted)
)

SELECT
    dependency,
    req,
    requirement,
    CASE WHEN valid THEN coalesce(match_count, 0) END AS match_count,
    coalesce(candidate_count, 0) AS candidate_count,
    best.version AS best_version,
    CASE
        WHEN candidate_count > 0 THEN NULL
        WHEN all_yanked THEN 'every release that matches is yanked'
        WHEN NOT all_yanked THEN 'no release that matches is valid and unyanked'
        WHEN dependency IN (SELECT crate FROM internal.crate_summaries) THEN 'no release matches'
        ELSE 'that crate is absent from this index'
    END AS shortage
FROM internal.wanted
JOIN judged USING (req)
LEFT JOIN matched USING (requirement)
LEFT JOIN internal.wanted_releases AS best USING (rank);
