-- The `internal.feature_steps` of every release that `roots` can lead to if each requirement gets its best version in
-- `picks`. A step leads to `next_crate` and `next_version`. That version is NULL where there is no candidate, or the
-- dependency `is_foreign`: in another registry. A step within a release has a `candidate_count` of 1.
CREATE MACRO internal.steps(roots, picks) AS TABLE
WITH RECURSIVE
chosen AS MATERIALIZED (
    SELECT DISTINCT dependency AS crate, best_version AS version FROM query_table(picks), (FROM query_table(roots) LIMIT 1)
    UNION ALL
    SELECT crate, version FROM query_table(roots)
),

-- These hashes only narrow down what is read, so a collision does no harm.
possible_edges AS MATERIALIZED (
    SELECT release, child
    FROM (
        SELECT hash(crate, version) AS release, hash(dependency, req) AS requirement FROM dependencies WHERE kind <> 'dev'
    )
    SEMI JOIN (SELECT hash(crate, version) AS release FROM chosen) USING (release)
    JOIN (SELECT hash(dependency, req) AS requirement, hash(dependency, best_version) AS child FROM query_table(picks))
        USING (requirement)
),

nearby(release) AS (
    SELECT hash(crate, version) FROM query_table(roots) WHERE internal.computed((SELECT count(*) FROM possible_edges))
    UNION
    SELECT child FROM possible_edges SEMI JOIN nearby USING (release)
),

nearby_releases AS MATERIALIZED (SELECT DISTINCT * FROM chosen WHERE hash(crate, version) IN (FROM nearby)),
nearby_dependencies AS MATERIALIZED (FROM internal.rows_of_releases('dependencies', 'nearby_releases')),
nearby_values AS MATERIALIZED (FROM internal.rows_of_releases('feature_values', 'nearby_releases')),

found AS (
    FROM internal.feature_steps('nearby_dependencies', 'nearby_values')
)

SELECT
    found.*,
    coalesce(dependency, crate) AS next_crate,
    CASE WHEN dependency IS NULL THEN version WHEN NOT is_foreign THEN best_version END AS next_version,
    CASE WHEN dependency IS NULL THEN 1 ELSE candidate_count END AS candidate_count,
    has_valid_match
FROM found
LEFT JOIN query_table(picks) USING (dependency, req);
