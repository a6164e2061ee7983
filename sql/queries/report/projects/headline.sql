-- One row with the figures at the top of the report on your projects.
WITH findings AS (
    SELECT kind, severity, fix, internal.can_fail(kind, advisory, scope) AS counts
    FROM project_findings
    WHERE NOT ignored
)

SELECT
    (SELECT count(*) FROM projects) AS projects,
    count(*) FILTER (kind = 'vulnerability') AS vulnerabilities,
    count(*) FILTER (kind = 'vulnerability' AND severity IN ('critical', 'high')) AS critical_or_high,
    count(*) FILTER (kind <> 'vulnerability') AS warnings,
    count(*) FILTER (fix.kind = 'update') AS fixed_by_cargo_update,
    (SELECT count(*) FROM findings WHERE NOT counts) AS in_no_build
FROM findings
WHERE counts;
