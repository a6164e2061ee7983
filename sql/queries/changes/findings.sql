-- One row per finding of a project that was opened, closed or no longer watched since $since, the newest first.
SELECT observed_at, event, project, crate, version, kind, advisory
FROM project_events
WHERE observed_at >= $since
ORDER BY observed_at DESC, project, crate, version, kind, advisory;
