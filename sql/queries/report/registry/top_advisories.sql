-- The advisories about a release that the most crates build. `locked_count` also has those that only lock one.
SELECT advisory, crate, kind, title, exposed_count, locked_count
FROM advisory_exposure
WHERE exposed_count > 0
ORDER BY exposed_count DESC, advisory;
