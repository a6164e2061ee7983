-- One row per crate and advisory, where the crate's lockfile became exposed to it since $since, the newest first.
WITH new AS (
    -- What the first build saw was there before, and is no change.
    SELECT *, crate || ' ' || version AS package
    FROM exposure_history
    WHERE valid_from >= $since AND valid_from > (SELECT min(valid_from) FROM crates_history)
),
old AS (
    SELECT root, unnest([advisory, flaw]) AS advisory, valid_from, valid_to
    FROM exposure_history
    LEFT JOIN advisories USING (advisory, crate)
    WHERE valid_to >= $since OR valid_to IS NULL
)
SELECT valid_from AS observed_at, root AS crate, advisory, string_agg(package, ', ' ORDER BY package) AS through
FROM new
-- A crate that was exposed to the same flaw just before, such as through another version, is no news.
ANTI JOIN old
    ON old.root = new.root AND old.advisory = new.advisory
    AND old.valid_from < new.valid_from AND coalesce(old.valid_to, 'infinity') >= new.valid_from
GROUP BY valid_from, root, advisory
ORDER BY observed_at DESC, root, advisory;
