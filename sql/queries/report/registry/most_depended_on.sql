-- The crates of this index that the most others depend on directly, in their default version.
SELECT crate, default_version, dependent_count, all_time_dependent_count
FROM crates
WHERE dependent_count > 0
ORDER BY dependent_count DESC, crate
LIMIT 15;
