-- The rows of `project_events` that a message is about, the worst first, each with its advisory, its fix and its
-- project's plan. $ranges lists pairs of row numbers, from 0: the first row of a range, and the one after its last.
SELECT
    event, news.project, news.crate, news.version, news.kind, news.advisory, title, advisories.severity,
    scope, ignored, fix.kind AS fix_kind, fix.summary AS fix_summary,
    plans.closes, plans.remains, plans.changes, plans.notes
FROM (SELECT *, row_number() OVER () - 1 AS place FROM project_events) AS news
SEMI JOIN (SELECT unnest($ranges::BIGINT[][]) AS span) ON place >= span[1] AND place < span[2]
LEFT JOIN advisories ON advisories.advisory = news.advisory
    AND internal.canonical_name(advisories.crate) = internal.canonical_name(news.crate)
LEFT JOIN project_findings AS open
    ON (open.project, open.crate, open.version, open.kind) = (news.project, news.crate, news.version, news.kind)
    AND open.advisory IS NOT DISTINCT FROM news.advisory
LEFT JOIN project_plans AS plans ON plans.project = news.project
ORDER BY
    internal.worst_first(news.kind, news.advisory, advisories.severity, advisories.score, scope, ignored),
    news.project, news.crate, news.version, news.advisory;
