-- Each project's vulnerabilities by severity. Warnings are the other findings, such as yanked releases.
SELECT
    project,
    count(*) FILTER (level = 'critical') AS critical,
    count(*) FILTER (level = 'high') AS high,
    count(*) FILTER (level = 'not scored') AS not_scored,
    count(*) FILTER (level = 'medium') AS medium,
    count(*) FILTER (level IN ('low', 'none')) AS low,
    count(*) FILTER (level = 'warning') AS warnings
FROM projects
LEFT JOIN (
    SELECT project, if(kind = 'vulnerability', coalesce(severity, 'not scored'), 'warning') AS level
    FROM project_findings
    WHERE NOT ignored AND internal.can_fail(kind, advisory, scope)
) USING (project)
-- A project that was never read has no count, rather than a count of 0.
WHERE package_count IS NOT NULL
GROUP BY project
ORDER BY critical DESC, high DESC, not_scored DESC, medium DESC, low DESC, warnings DESC, project;
