-- The positions of some findings, from 0, with that of the worst finding first. Findings that are as bad go by name.
-- Each parameter is a list with one value for each finding.
SELECT position
FROM (
    SELECT
        unnest($kind::TEXT[]) AS kind,
        unnest($advisory::TEXT[]) AS advisory,
        unnest($severity::TEXT[]) AS severity,
        unnest($score::DOUBLE[]) AS score,
        unnest($scope::TEXT[]) AS scope,
        unnest($ignored::BOOLEAN[]) AS ignored,
        unnest($crate::TEXT[]) AS crate,
        unnest($version::TEXT[]) AS version,
        unnest($project::TEXT[]) AS project,
        unnest(range(len($kind::TEXT[]))) AS position
)
ORDER BY internal.worst_first(kind, advisory, severity, score, scope, ignored),
    crate, version, advisory NULLS FIRST, project, position;
