-- Crates that are not yanked themselves, and no longer resolve because a release that they need is.
SELECT crate, version, dependent_count, reason
FROM broken_by_yanks
WHERE NOT yanked
ORDER BY dependent_count DESC, crate;
