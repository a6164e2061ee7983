-- The periods in which a project locked a release of the crate that matches `req`, also one that was deleted since.
-- Columns: `project, version, scope, valid_from, valid_to, known_since`. `valid_to` is NULL while it is still locked.
-- `*` holds every version, pre-releases too. The times are those of the builds that saw the lockfile change.
-- It knows a project only since `known_since`, its first `valid_from` in `project_packages_history`, so no row does not
-- mean "never". From before that it has only the releases with a finding in `project_events`, without their `scope`.
CREATE MACRO ever_locked(name, req := '*') AS TABLE
WITH given AS (
    SELECT name::VARCHAR AS given_name, req::VARCHAR AS given_req
),

args AS MATERIALIZED (
    SELECT
        internal.canonical_name(given_name) AS arg_name,
        -- A mistyped requirement must not read as "never locked".
        CASE
            WHEN internal.is_req(given_req) THEN trim(given_req)
            ELSE error(concat('`', given_req, '` is not a version requirement.'))
        END AS arg_req
    FROM given
),

beginnings AS (
    SELECT project, min(valid_from) AS known_since FROM project_packages_history GROUP BY project
),

findings AS (
    SELECT
        project, crate, version, event, observed_at,
        lead(observed_at) OVER (PARTITION BY project, crate, version, kind, advisory ORDER BY observed_at) AS ended_at
    FROM project_events
    WHERE kind <> 'stale_lockfile'
),

periods AS (
    SELECT project, crate, version, scope, valid_from, valid_to FROM project_packages_history WHERE source IS NOT NULL
    UNION ALL
    SELECT project, crate, version, NULL, min(observed_at), max(least(ended_at, known_since))
    FROM findings
    LEFT JOIN beginnings USING (project)
    WHERE event = 'opened' AND observed_at < coalesce(known_since, 'infinity')
    GROUP BY project, crate, version
)

SELECT DISTINCT project, version, scope, valid_from, valid_to, known_since
FROM args
JOIN periods ON internal.canonical_name(crate) = arg_name
LEFT JOIN beginnings USING (project)
WHERE arg_req = '*' OR semver_matches(arg_req, version)
ORDER BY valid_from, project, version, scope;
