-- What `cratehouse fix --write` changes in each project. The commands do the same with Cargo.
WITH moves AS (
    SELECT project, move.crate, move."from" AS version, move."to" AS new_version
    FROM (SELECT project, unnest(changes) AS move FROM project_plans)
    WHERE move."from" IS NOT NULL
),

newly_affected AS (
    SELECT project, crate, moves.version, advisory
    FROM moves
    JOIN (SELECT advisory, crate, version AS new_version FROM affected_versions) USING (crate, new_version)
    ANTI JOIN (SELECT project, crate, version AS new_version FROM project_packages) USING (project, crate, new_version)
),

-- A stored plan also counts the findings in no build. It closes one if its release leaves the lockfile, and no other
-- affected release comes in for it.
not_counted AS (
    SELECT
        project,
        (project, crate, version) IN (SELECT (project, crate, version) FROM moves)
        AND (project, crate, version, advisory) NOT IN (SELECT (project, crate, version, advisory) FROM newly_affected)
            AS is_closed
    FROM (SELECT * REPLACE (coalesce(advisory, '') AS advisory) FROM project_findings)
    WHERE NOT ignored AND NOT internal.can_fail(kind, advisory, scope)
)

SELECT
    project,
    closes - (SELECT count(*) FROM not_counted WHERE project = plan.project AND is_closed) AS closes,
    remains - (SELECT count(*) FROM not_counted WHERE project = plan.project AND NOT is_closed) AS remains,
    list_transform(commands, lambda words: internal.shell_line(words))
        || list_transform(notes, lambda note: '# ' || note)
        || if(certain, [], ['# Not certain.']) AS commands
FROM project_plans AS plan
ORDER BY len(split(project, '/')), closes DESC, project;
