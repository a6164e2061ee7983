-- One row per crate that became unresolvable since $since, the newest first.
WITH new AS (
    -- What the first build saw was there before, and is no change.
    FROM resolutions_history
    WHERE valid_from >= $since AND valid_from > (SELECT min(valid_from) FROM crates_history) AND status = 'unresolvable'
)
SELECT valid_from AS observed_at, crate, version, reason_code
FROM new
-- A history also gets a new row when an unresolvable crate has a new version. That row begins when the old one ends.
ANTI JOIN resolutions_history AS old
    ON old.crate = new.crate AND old.valid_to = new.valid_from AND old.status = 'unresolvable'
ORDER BY observed_at DESC, crate;
