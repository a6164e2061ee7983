-- Each change of a release's index line, in the commits of the source `$source` and from the last of them to now.
-- A line is known by its `digest`, which is NULL where the release has none. `observed_at` is NULL after the commits.
--
--   visits      each file (`unit`) after a commit (`step`) of which `sightings` has every line. A file's first is one.
--   sightings   those lines, and each line that came, changed or went in another commit
--   homes       the files that hold each release in the previous snapshot or in the new one
--   loaded      the line of each release in the previous snapshot, and in the one that `is_new`
--
-- A visit `is_damaged` if the file had unreadable lines then.
WITH
places AS (
    SELECT crate, version, $source AS source, unit FROM sightings
    UNION
    SELECT crate, version, source, unit FROM homes
),

-- A release that stands in several files cannot be followed through the commits of one.
followed AS (
    SELECT crate, version, unit
    FROM places
    QUALIFY count(*) OVER (PARTITION BY crate, version) = 1 AND source = $source AND unit IN (SELECT unit FROM visits)
),

ends AS (
    SELECT
        crate,
        version,
        any_value(digest) FILTER (NOT is_new) AS first_digest,
        any_value(digest) FILTER (is_new) AS last_digest
    FROM followed
    LEFT JOIN loaded USING (crate, version)
    GROUP BY crate, version
),

-- A release that is missing from a damaged file may be in the unreadable lines, so that visit says nothing of it.
states AS (
    SELECT crate, version, step, observed_at, digest, false AS is_hidden
    FROM sightings
    SEMI JOIN followed USING (crate, version)
    UNION ALL
    SELECT crate, version, step, observed_at, NULL, is_damaged
    FROM followed
    JOIN visits USING (unit)
    ANTI JOIN sightings USING (crate, version, step)
),

-- A release whose line is still unreadable keeps its last good row. Its changes are recorded after the repair.
undecided AS (
    SELECT crate, version
    FROM states
    JOIN ends USING (crate, version)
    GROUP BY crate, version, last_digest
    HAVING arg_max(is_hidden, step) AND arg_max_null(digest, step) FILTER (NOT is_hidden) IS DISTINCT FROM last_digest
),

timelines AS (
    SELECT crate, version, step, observed_at, digest
    FROM states
    ANTI JOIN undecided USING (crate, version)
    WHERE NOT is_hidden
    UNION ALL
    SELECT crate, version, NULL, NULL, last_digest FROM ends
)

SELECT
    crate,
    version,
    step,
    observed_at,
    digest,
    lag(digest, 1, first_digest) OVER (PARTITION BY crate, version ORDER BY step NULLS LAST) AS digest_before
FROM timelines
JOIN ends USING (crate, version)
QUALIFY digest IS DISTINCT FROM digest_before
