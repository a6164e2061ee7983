-- One row per crate of each advisory that appeared since $since, the newest first.
WITH new AS (
    -- What the first build saw was there before, and is no change.
    FROM advisories_history
    WHERE valid_from >= $since AND valid_from > (SELECT min(valid_from) FROM crates_history) AND NOT withdrawn
)
SELECT new.valid_from AS observed_at, advisory, new.crate, new.kind, severity, title
FROM new
-- A history also gets a new row when an advisory is edited. That row begins when the old one ends.
ANTI JOIN advisories_history AS old
    ON old.advisory = new.advisory AND old.valid_to = new.valid_from AND NOT old.withdrawn
LEFT JOIN advisories USING (advisory, crate)
WHERE flaw IS NULL OR flaw = advisory
ORDER BY observed_at DESC, advisory, new.crate;
