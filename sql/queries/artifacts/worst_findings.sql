-- The 1,000 worst open findings of all projects, for the artifact `cratehouse-findings`.
SELECT project, crate, version, kind, advisory, severity, scope, ignored, fix.summary AS fix
FROM project_findings
ORDER BY internal.worst_first(kind, advisory, severity, score, scope, ignored), project, crate, version, advisory
LIMIT 1000
