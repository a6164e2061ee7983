-- The latest changes that refreshes have seen.
SELECT observed_at, event, crate, version
FROM events
ORDER BY observed_at DESC, crate, version
LIMIT 25;
