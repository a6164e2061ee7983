-- One row per release that cannot be resolved with any features, among those that some requirement could choose.
-- key: release
-- column release: The hash of the release's crate and version.
-- column cause: The requirement without candidates at the far end of the dead end.
CREATE TABLE internal.dead_releases AS
WITH all_choices AS MATERIALIZED (
    SELECT requirement, unnest(candidates) AS release, len(candidates)::INTEGER AS choice_count FROM internal.matches
),

stranded AS MATERIALIZED (
    SELECT release, requirement AS cause
    FROM (SELECT release, unnest(required) AS requirement FROM internal.needs)
    WHERE requirement IN (SELECT requirement FROM internal.matches WHERE shortage IS NOT NULL)
)

SELECT release, cause FROM internal.starve('stranded', 'all_choices');
