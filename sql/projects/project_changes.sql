-- One row per change that fixes open findings of your projects, the most useful first. Ignored findings are left out,
-- and so are those of scope `unused`, unless they are malware or tampering.
-- column change: The `cargo update` lines, or the requirements to raise, each to the highest version that a finding needs.
-- column findings: How many findings it closes.
-- column vulnerabilities: How many of those are vulnerabilities.
-- column severity: The severity of the worst of them that has one. NULL if none has.
-- column projects: The projects to make it in.
CREATE VIEW project_changes AS
WITH fixable AS (
    SELECT
        project, kind, severity, fix,
        internal.worst_first(kind, advisory, severity, score, scope, ignored) AS place,
        -- Fixes that raise the same dependencies differ only in how far they go.
        list_sort(list_distinct(list_transform(fix.changes, lambda _change: _change.dependency))) AS raised
    FROM project_findings
    WHERE fix.kind IN ('update', 'manifest') AND NOT ignored AND internal.can_fail(kind, advisory, scope)
),

raises AS (
    SELECT raised, dependency || ' to ' || arg_max(version, semver_key(version)) AS step
    FROM (SELECT raised, unnest(fix.changes, recursive := true) FROM fixable)
    GROUP BY raised, dependency
),

edits AS (
    SELECT raised, 'Raise ' || string_agg(step, ' and ' ORDER BY step) || ' in Cargo.toml' AS edit
    FROM raises
    GROUP BY raised
)

SELECT
    coalesce(edit, array_to_string(list_transform(fix.commands, lambda _command: internal.shell_line(_command)), ' && '))
        AS change,
    count(*) AS findings,
    count(*) FILTER (kind = 'vulnerability') AS vulnerabilities,
    arg_min(severity, place) AS severity,
    list(DISTINCT project ORDER BY project) AS projects
FROM fixable
LEFT JOIN edits USING (raised)
GROUP BY change
ORDER BY findings DESC, vulnerabilities DESC, min(place), change;
