-- One row with the figures at the top of the report on your projects.
SELECT
    (SELECT count(*) FROM projects) AS projects,
    count(*) FILTER (kind = 'vulnerability') AS vulnerabilities,
    count(*) FILTER (kind = 'vulnerability' AND severity IN ('critical', 'high')) AS critical_or_high,
    count(*) FILTER (kind <> 'vulnerability') AS warnings,
    count(*) FILTER (fix.kind = 'update') AS fixed_by_cargo_update
FROM project_findings
WHERE NOT ignored;
