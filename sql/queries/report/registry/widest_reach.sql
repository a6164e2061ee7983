-- The crates that the most others compile, directly or not. `locked_by_count` also has those that only lock one.
SELECT crate, built_by_count, locked_by_count
FROM reach
WHERE built_by_count > 0
ORDER BY built_by_count DESC, crate
LIMIT 15;
