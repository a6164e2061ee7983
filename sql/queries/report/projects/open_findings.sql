-- The worst first. The scope `normal` is what ships.
SELECT
    if(open.kind = 'vulnerability', coalesce(open.severity, 'not scored'), open.kind) AS severity,
    project,
    open.crate || ' ' || version AS package,
    scope,
    advisory || ': ' || title AS advisory,
    fix.summary AS fix,
    first_seen_at::DATE AS since
FROM project_findings AS open
LEFT JOIN (SELECT DISTINCT advisory, title FROM advisories) USING (advisory)
WHERE NOT ignored
ORDER BY internal.worst_first(open.kind, open.advisory, open.severity, score, scope, ignored),
    project, package, open.advisory;
