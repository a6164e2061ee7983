-- The advisories that reach the most lockfiles.
SELECT advisory, crate, kind, title, exposed_count
FROM advisory_exposure
WHERE exposed_count > 0
ORDER BY exposed_count DESC, advisory;
