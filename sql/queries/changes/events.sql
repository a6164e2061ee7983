-- One row per event since $since, the newest first. The first $skipped rows of `events` are left out.
SELECT observed_at, event, crate, version
FROM (FROM events OFFSET $skipped)
WHERE observed_at >= $since
ORDER BY observed_at DESC, crate, version;
