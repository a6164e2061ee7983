-- Pairs of a much-used crate and a little-used one whose name is one typo away: a character is added, left out or
-- changed, or two are swapped. With `name`, only that crate's pairs. Columns: `crate, dependent_count, similar_crate,
-- similar_dependent_count, similar_published_at`. Much-used is 100 dependents, or 10 and among the thousand most used
-- crates, or being the crate that is named. Little-used is at most a tenth of that crate's dependents, and at most 10.
CREATE MACRO similar_names(name := NULL) AS TABLE
WITH names AS MATERIALIZED (
    SELECT
        crate,
        internal.canonical_name(crate) AS spelled,
        dependent_count,
        first_published_at,
        coalesce(replace(lower(crate), '_', '-') = replace(lower(name::VARCHAR), '_', '-'), false) AS is_named
    FROM crates
),

much_used AS MATERIALIZED (
    FROM names WHERE dependent_count >= 100 OR is_named
    UNION
    (FROM names WHERE dependent_count >= 10 ORDER BY dependent_count DESC, crate LIMIT 1000)
),

-- Two names that are one typo apart become equal when each loses at most one character.
ours AS (
    SELECT *, left(spelled, gap) || substr(spelled, gap + 2) AS shortened
    FROM (SELECT *, unnest(range(length(spelled) + 1)) AS gap FROM much_used)
),

theirs AS (
    SELECT *, left(spelled, gap) || substr(spelled, gap + 2) AS shortened
    FROM (SELECT *, unnest(range(length(spelled) + 1)) AS gap FROM names WHERE dependent_count <= 10)
)

SELECT DISTINCT
    ours.crate,
    ours.dependent_count,
    theirs.crate AS similar_crate,
    theirs.dependent_count AS similar_dependent_count,
    theirs.first_published_at AS similar_published_at
FROM theirs
JOIN ours USING (shortened)
WHERE damerau_levenshtein(ours.spelled, theirs.spelled) = 1
    AND ours.dependent_count >= greatest(1, 10 * theirs.dependent_count)
    AND (name IS NULL OR ours.is_named OR theirs.is_named)
ORDER BY ours.dependent_count DESC, ours.crate, similar_crate;
