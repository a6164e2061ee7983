-- One row per advisory in force, with its `patched` and `unaffected` ranges as intervals of version keys.
-- key: advisory
-- column advisory: The advisory's identifier.
-- column kind: The advisory's kind.
-- column safe: The intervals that are not affected, each from `low` up to but not including `high`.
CREATE TABLE internal.advisory_ranges AS
WITH ranges AS MATERIALIZED (
    SELECT advisory, unnest(patched || unaffected) AS req FROM advisories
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

intervals AS (
    SELECT advisory, list({low: low, high: high} ORDER BY low, high) AS safe
    FROM ranges
    JOIN bounds USING (req)
    GROUP BY advisory
)

SELECT advisory, crate, kind, coalesce(safe, []) AS safe
FROM advisories
LEFT JOIN intervals USING (advisory)
WHERE NOT withdrawn AND registry IS NULL;
