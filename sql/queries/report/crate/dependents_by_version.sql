-- The range of versions that each direct dependent's default version gets.
SELECT coalesce(version_range, 'no match') AS version_range, dependent_count, behind
FROM dependents_by_version($crate);
