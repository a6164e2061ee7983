-- The 50 most used crates whose names start with $typed, for Tab to complete. A crate has no description.
SELECT crate, NULL AS about
FROM crates
WHERE starts_with(crate, $typed)
ORDER BY dependent_count DESC, crate
LIMIT 50;
