-- The findings of $ended that were not fixed, but can no longer be checked. Those of a project that is gone come first.
-- $ended, $projects, $projects_before and $locked are JSON arrays of rows. $locked has the packages of $ended that are
-- still in their lockfile. $damaged lists projects whose lockfile was cut short, and $proxies the `source` of each
-- locked registry other than crates.io.
WITH ended AS (
    SELECT unnest(finding), position
    FROM unnest(
        from_json($ended, '[{"project": "TEXT", "crate": "TEXT", "version": "TEXT", "kind": "TEXT", "advisory": "TEXT"}]')
    ) WITH ORDINALITY AS given (finding, position)
),

locked AS (
    SELECT unnest(
        from_json($locked, '[{"project": "TEXT", "crate": "TEXT", "version": "TEXT", "source": "TEXT"}]'),
        recursive := true
    )
),

folders AS (
    SELECT project, regexp_replace(path, 'Cargo\.(lock|toml)$', '') AS folder, is_current
    FROM (
        SELECT unnest(from_json(rows, '[{"project": "TEXT", "path": "TEXT"}]'), recursive := true), is_current
        FROM (VALUES ($projects, true), ($projects_before, false)) AS given (rows, is_current)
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

known_releases AS (
    SELECT internal.plain_name(crate) AS crate, version
    FROM (SELECT crate, version FROM versions UNION ALL SELECT crate, version FROM removed_versions)
    WHERE version IN (SELECT version FROM locked)
),

unchecked AS (
    SELECT position
    FROM ended
    JOIN locked USING (project, crate, version)
    WHERE kind <> 'stale_lockfile' AND (
        (advisory IS NOT NULL AND advisory NOT IN (SELECT advisory FROM advisories))
        -- An advisory is matched with a package of crates.io by its name, but with one of a proxy by its checksum.
        OR (
            (advisory IS NULL OR list_contains($proxies::TEXT[], source))
            AND NOT EXISTS (FROM known_releases AS known WHERE known.crate = ended.crate AND known.version = ended.version)
        )
    )
)

SELECT project, crate, version, kind, advisory
FROM (SELECT *, project IN (FROM still_watched) AS is_watched FROM ended)
WHERE NOT is_watched OR position IN (FROM unchecked)
ORDER BY is_watched, position;
