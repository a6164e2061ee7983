-- The worst first. The scope `normal` is what ships. A package of scope `unused` is in no build, so its findings stand
-- last and count in no total of this page, unless they are malware or tampering.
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
ORDER BY NOT internal.can_fail(open.kind, open.advisory, scope),
    internal.worst_first(open.kind, open.advisory, open.severity, score, scope, ignored),
    project, package, open.advisory;
