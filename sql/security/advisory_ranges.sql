-- One row per flaw in force and crate, with its `patched` and `unaffected` ranges as intervals of version keys.
-- RustSec's ranges decide where it has the flaw. Otherwise a version is safe only if every record says so.
-- key: advisory, crate
-- column advisory: The flaw's identifier.
-- column kind: The advisory's kind.
-- column safe: The intervals that are not affected, each from `low` up to but not including `high`.
-- column patches: The intervals that one of the deciding records calls patched, whether or not the others agree.
CREATE TABLE internal.advisory_ranges AS
WITH flaws AS MATERIALIZED (
    SELECT flaw, crate, kind, database = 'rustsec' AS decides_alone
    FROM advisories
    WHERE advisory = flaw AND NOT withdrawn AND registry IS NULL
),

ranges AS MATERIALIZED (
    SELECT flaw, crate, advisory, record_count, patched, unnest(reqs) AS req
    FROM (
        SELECT
            flaw, crate, advisory, patched, patched || unaffected AS reqs,
            count(*) OVER (PARTITION BY flaw, crate) AS record_count
        FROM advisories
        JOIN flaws USING (flaw, crate)
        WHERE NOT withdrawn AND (advisory = flaw OR NOT decides_alone)
    )
),

comparators AS MATERIALIZED (
    SELECT req, unnest(internal.comparators(req), recursive := true), unnest(internal.intervals(req)).high AS cargo_high
    FROM (SELECT DISTINCT req FROM ranges)
),

-- RustSec reads a missing number as zero: `>0.3` holds 0.3.1, and `>=1.2` does not hold 1.2.0-rc.
padded AS MATERIALIZED (
    SELECT
        req,
        op IN ('', '^', '~') OR (op = '=' AND concat(any_patch, any_minor) <> '') AS is_span,
        cargo_high,
        concat(
            op, major, '.', coalesce(nullif(minor, ''), '0'), '.', coalesce(nullif(patch, ''), '0'),
            '-' || nullif(prerelease, '')
        ) AS comparator
    FROM comparators
),

bounds AS (
    SELECT req, max(exact.low) AS low, min(if(is_span, cargo_high, exact.high)) AS high
    FROM (SELECT req, is_span, cargo_high, internal.intervals(comparator)[1] AS exact FROM padded)
    GROUP BY req
),

intervals AS MATERIALIZED (
    SELECT flaw, crate, advisory, record_count, low, high, list_contains(patched, req) AS is_patch
    FROM ranges
    JOIN bounds USING (req)
),

-- An interval that all records share begins where one of theirs does.
reaches AS (
    SELECT flaw, crate, record_count, starts.low, max(high) AS high
    FROM (SELECT DISTINCT flaw, crate, low FROM intervals) AS starts
    JOIN intervals USING (flaw, crate)
    WHERE starts.low >= intervals.low AND starts.low < high
    GROUP BY flaw, crate, record_count, starts.low, advisory
),

shared AS (
    SELECT flaw, crate, list({low: low, high: high} ORDER BY low, high) AS safe
    FROM (
        SELECT flaw, crate, low, min(high) AS high
        FROM reaches
        GROUP BY flaw, crate, record_count, low
        HAVING count(*) = record_count
    )
    GROUP BY flaw, crate
),

patched_ranges AS (
    SELECT flaw, crate, list({low: low, high: high} ORDER BY low, high) AS patches
    FROM intervals
    WHERE is_patch
    GROUP BY flaw, crate
)

SELECT flaw AS advisory, crate, kind, coalesce(safe, []) AS safe, coalesce(patches, []) AS patches
FROM flaws
LEFT JOIN shared USING (flaw, crate)
LEFT JOIN patched_ranges USING (flaw, crate);
