-- One row per distinct requirement on a crate of this index. Dependencies from another registry are left out.
-- key: dependency, req
-- references: (dependency, best_version) -> versions (crate, version)
-- column match_count: How many releases satisfy it, yanked ones included. NULL for an invalid requirement.
CREATE TABLE requirements AS
WITH pairs AS MATERIALIZED (
    SELECT DISTINCT dependency, req FROM internal.uses
),

bounds AS MATERIALIZED (
    SELECT req, unnest(internal.req_bounds(req)) FROM (SELECT DISTINCT req FROM pairs)
)

SELECT
    dependency,
    req,
    if(any_value(low) IS NOT NULL, count(version)::INTEGER, NULL) AS match_count,
    arg_max(version, version_key) FILTER (NOT yanked AND invalid_reason IS NULL) AS best_version
FROM pairs
JOIN bounds USING (req)
LEFT JOIN versions ON crate = dependency AND internal.within(version_key, low, high, prerelease_numbers)
GROUP BY dependency, req;
