-- The findings that were open after the last build, in the order in which they opened, each with `first_seen_at`.
-- They come from `earlier_events`, which is history, whereas the rows of `project_findings` can get lost.
-- A finding that goes on in `findings` under an alias of its advisory gets the new id and kind, as when RustSec publishes
-- what GitHub had first. One that has ended keeps its id, so that its `closed` event matches its `opened` event.
WITH was_open AS (
    SELECT project, crate, version, kind, advisory, arg_max(observed_at, position) AS first_seen_at, max(position) AS position
    FROM earlier_events
    GROUP BY project, crate, version, kind, advisory
    HAVING arg_max(event, position) = 'opened'
),

aliases AS (
    SELECT DISTINCT advisory, unnest(aliases) AS alias FROM advisories WHERE advisory = flaw
),

gone AS (
    SELECT project, crate, version, advisory AS alias, first_seen_at, position
    FROM was_open
    ANTI JOIN findings USING (project, crate, version, kind, advisory)
),

successors AS (
    FROM (SELECT project, crate, version, kind, advisory FROM findings)
    JOIN aliases USING (advisory)
    JOIN gone USING (project, crate, version, alias)
),

renamed AS (
    FROM was_open
    ANTI JOIN (SELECT project, crate, version, alias AS advisory FROM successors) USING (project, crate, version, advisory)
    UNION ALL
    SELECT project, crate, version, kind, advisory, first_seen_at, position FROM successors
)

-- Findings that become one keep the earliest time.
SELECT
    {project: project, crate: crate, version: version, kind: kind, advisory: advisory} AS finding,
    min(first_seen_at) AS first_seen_at,
    row_number() OVER (ORDER BY min(position), finding) AS position
FROM renamed
GROUP BY finding;
