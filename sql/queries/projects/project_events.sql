-- This build's rows of `project_events`, at the time $now: the difference between `was_open` and `findings`.
-- `projects_now` and `projects_before` have the rows of `projects`, and `packages` those of `project_packages`.
-- $damaged lists the projects whose lockfile was cut short, and $proxies each `source` of a registry other than crates.io.
WITH is_open AS (
    SELECT {project: project, crate: crate, version: version, kind: kind, advisory: advisory} AS finding, min(position) AS position
    FROM findings
    GROUP BY finding
),

-- The findings of a project that could not be read stay open.
ended AS MATERIALIZED (
    SELECT unnest(finding), position
    FROM was_open
    ANTI JOIN is_open USING (finding)
    WHERE finding.project NOT IN (SELECT project FROM projects_now WHERE error IS NOT NULL)
),

folders AS (
    SELECT project, regexp_replace(path, 'Cargo\.(lock|toml)$', '') AS folder, is_current
    FROM (
        SELECT project, path, true AS is_current FROM projects_now
        UNION ALL
        SELECT project, path, false FROM projects_before
    )
),

-- A name that now stands for another folder belongs to another project.
still_watched AS (
    SELECT project
    FROM folders
    WHERE NOT list_contains($damaged::TEXT[], project)
    GROUP BY project
    HAVING bool_or(is_current) AND count(DISTINCT folder) = 1
),

still_locked AS MATERIALIZED (
    FROM ended
    JOIN (SELECT project, crate, version, source FROM packages) USING (project, crate, version)
    WHERE kind <> 'stale_lockfile'
),

known_releases AS (
    SELECT internal.plain_name(crate) AS crate, version
    FROM (SELECT crate, version FROM versions UNION ALL SELECT crate, version FROM removed_versions)
    WHERE version IN (SELECT version FROM still_locked)
),

-- These were not fixed: the warehouse has lost the advisory or the release.
unchecked AS (
    SELECT position
    FROM still_locked AS locked
    WHERE (advisory IS NOT NULL AND advisory NOT IN (SELECT advisory FROM advisories))
        -- An advisory is matched with a package of crates.io by its name, but with one of a proxy by its checksum.
        OR (
            (advisory IS NULL OR list_contains($proxies::TEXT[], source))
            AND NOT EXISTS (FROM known_releases AS known WHERE known.crate = locked.crate AND known.version = locked.version)
        )
),

changes AS (
    SELECT *, if(project IN (FROM still_watched) AND position NOT IN (FROM unchecked), 'closed', 'unwatched') AS event
    FROM ended
    UNION ALL
    SELECT unnest(finding), position, 'opened' FROM is_open ANTI JOIN was_open USING (finding)
)

SELECT $now::TIMESTAMP AS observed_at, project, crate, version, kind, advisory, event
FROM changes
ORDER BY list_position(['closed', 'unwatched', 'opened'], event), position;
