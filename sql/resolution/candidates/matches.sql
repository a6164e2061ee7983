-- One row per distinct requirement on this index, with the releases that Cargo may choose for it.
-- Resolution names a release and a requirement by a hash, which stays the same from one snapshot to the next.
-- key: dependency, req
-- column requirement: The hash of `dependency` and `req`.
-- column match_count: How many releases satisfy it, yanked ones included. NULL for an invalid requirement.
-- column candidates: The hashes of the matching releases that are valid and not yanked.
-- column shortage: Why there is no candidate, or NULL.
CREATE TABLE internal.matches AS
WITH pairs AS MATERIALIZED (
    SELECT DISTINCT dependency, req FROM internal.uses
),

bounds AS MATERIALIZED (
    SELECT req, unnest(internal.req_bounds(req)) FROM (SELECT DISTINCT req FROM pairs)
),

releases AS (
    SELECT crate, version, version_key, yanked, NOT yanked AND invalid_reason IS NULL AS usable, hash(crate, version) AS release
    FROM versions
    WHERE crate IN (SELECT dependency FROM pairs)
),

matched AS (
    SELECT
        hash(dependency, req) AS requirement,
        count(*)::INTEGER AS match_count,
        bool_and(yanked) AS all_yanked,
        arg_max(version, version_key) FILTER (usable) AS best_version,
        list(release) FILTER (usable) AS candidates
    FROM pairs
    JOIN bounds USING (req)
    JOIN releases ON crate = dependency AND internal.within(version_key, low, high, prerelease_numbers)
    GROUP BY requirement
)

SELECT
    dependency,
    req,
    hash(dependency, req) AS requirement,
    CASE WHEN low IS NOT NULL THEN coalesce(match_count, 0) END AS match_count,
    best_version,
    list_sort(candidates) AS candidates,
    CASE
        WHEN best_version IS NOT NULL THEN NULL
        WHEN all_yanked THEN 'every release that matches is yanked'
        WHEN NOT all_yanked THEN 'no release that matches is valid and unyanked'
        WHEN dependency IN (SELECT crate FROM internal.crate_summaries) THEN 'no release matches'
        ELSE 'that crate is absent from this index'
    END AS shortage
FROM pairs
JOIN bounds USING (req)
LEFT JOIN matched ON matched.requirement = hash(dependency, req);
