-- One row per crate and advisory, where the crate came to build an affected release since $since, the newest first.
WITH beginning AS (SELECT min(valid_from) AS began_at FROM internal.exposure_builds_history),

-- An upgraded folder has older exposure than that history. It counts unless it was not built when that history began.
earlier AS (
    SELECT root, advisory, crate, version, valid_from, least(valid_to, began_at) AS valid_to
    FROM (FROM exposure_history, beginning WHERE valid_from < coalesce(began_at, 'infinity'))
    ANTI JOIN (FROM internal.exposure_builds_history JOIN beginning ON valid_from = began_at WHERE NOT is_built)
        USING (root, advisory, crate, version)
),

periods AS (
    SELECT root, advisory, crate, version, valid_from, valid_to FROM internal.exposure_builds_history WHERE is_built
    UNION ALL
    FROM earlier
),

new AS (
    -- What the first build saw was there before, and is no change.
    SELECT *, crate || ' ' || version AS package
    FROM periods
    WHERE valid_from >= $since AND valid_from > (SELECT min(valid_from) FROM crates_history)
),

old AS (
    SELECT root, unnest([advisory, flaw]) AS advisory, valid_from, valid_to
    FROM periods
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
