-- The findings of $was_open, with the new id and kind for each that goes on in $findings under an alias of its advisory.
-- Both are JSON arrays of rows. Findings that become one keep the earliest `first_seen_at`.
WITH was_open AS (
    SELECT unnest(finding), position
    FROM unnest(from_json(
        $was_open,
        '[{"project": "TEXT", "crate": "TEXT", "version": "TEXT", "kind": "TEXT", "advisory": "TEXT",
            "first_seen_at": "TIMESTAMP"}]'
    )) WITH ORDINALITY AS given (finding, position)
),

findings AS (
    SELECT unnest(
        from_json($findings, '[{"project": "TEXT", "crate": "TEXT", "version": "TEXT", "kind": "TEXT", "advisory": "TEXT"}]'),
        recursive := true
    )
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
    FROM findings
    JOIN aliases USING (advisory)
    JOIN gone USING (project, crate, version, alias)
),

renamed AS (
    FROM was_open
    ANTI JOIN (SELECT project, crate, version, alias AS advisory FROM successors) USING (project, crate, version, advisory)
    UNION ALL
    SELECT project, crate, version, kind, advisory, first_seen_at, position FROM successors
)

SELECT project, crate, version, kind, advisory, min(first_seen_at) AS first_seen_at
FROM renamed
GROUP BY project, crate, version, kind, advisory
ORDER BY min(position), advisory;
