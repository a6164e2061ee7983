-- One row per reason why Cargo would not accept the lockfile that `internal.walk` found for a `root`, with a
-- `reason_code` and a `reason`. The arguments name tables of that walk. At `rank` 0 Cargo fails for certain. At a higher
-- rank it would backtrack, and may succeed or fail.
CREATE MACRO internal.doubts(packages, features_on, edges, steps_taken) AS TABLE
WITH RECURSIVE
titled AS NOT MATERIALIZED (SELECT *, crate || ' ' || version AS title FROM query_table(packages)),

needs AS NOT MATERIALIZED (
    SELECT *, crate || ' ' || version || ' needs ' || dependency || ' ' || req || ', and ' AS opening
    FROM query_table(steps_taken)
    WHERE dependency IS NOT NULL
),

shortages AS (
    SELECT
        root,
        forced,
        opening,
        CASE
            WHEN has_valid_match THEN 'yanked'
            WHEN dependency IN (SELECT crate FROM crates) THEN 'no_match'
            ELSE 'absent_crate'
        END AS reason_code
    FROM needs
    WHERE next_version IS NULL AND NOT is_foreign
),

descent(root, origin, package) AS (
    SELECT root, crate || ' ' || version, next_crate || ' ' || next_version FROM query_table(edges)
    UNION
    SELECT descent.root, origin, next_crate || ' ' || next_version
    FROM descent
    JOIN query_table(edges) AS edge ON edge.root = descent.root AND crate || ' ' || version = package
)

SELECT root, 0 AS rank, 'invalid_root' AS reason_code, title || ' is invalid: ' || invalid_reason AS reason
FROM titled
WHERE invalid_reason IS NOT NULL
UNION ALL
SELECT root, CASE WHEN forced THEN 0 ELSE 1 END, reason_code, opening || CASE reason_code
    WHEN 'yanked' THEN 'every release that matches is yanked'
    WHEN 'no_match' THEN 'no release matches'
    ELSE 'that crate is absent from this index'
END
FROM shortages
UNION ALL
SELECT root, 2, 'version_conflict', 'version conflict: both ' || min(title) || ' and ' || max(title) || ' are needed'
FROM titled
GROUP BY root, crate, compatible_range
HAVING count(*) > 1
UNION ALL
SELECT root, 3, 'links_conflict', 'links conflict: both ' || min(title) || ' and ' || max(title) || ' link `' || links || '`'
FROM titled
WHERE links IS NOT NULL
GROUP BY root, links
HAVING count(*) > 1
UNION ALL
SELECT
    root,
    CASE WHEN forced AND candidate_count = 1 THEN 0 ELSE 4 END,
    'missing_feature',
    opening || next_crate || ' ' || next_version || ' has no feature `' || enables || '`'
FROM needs
ANTI JOIN (SELECT root, crate AS next_crate, version AS next_version, feature AS enables FROM query_table(features_on))
    USING (root, next_crate, next_version, enables)
WHERE NOT if_defined AND next_version IS NOT NULL
UNION ALL
SELECT root, CASE WHEN forced THEN 0 ELSE 5 END, 'cycle',
    crate || ' ' || version || ' has a feature `' || feature || '` that enables itself'
FROM query_table(steps_taken)
WHERE dependency IS NULL AND NOT if_defined AND enables = feature
UNION ALL
SELECT root, 5, 'cycle', 'dependency cycle: ' || origin || ' depends on itself' FROM descent WHERE package = origin
UNION ALL
SELECT root, 6, 'other_registry', opening || 'it comes from another registry' FROM needs WHERE is_foreign
UNION ALL
SELECT root, 7, 'search_limit', title || ' needs Rust ' || rust_version || ', so Cargo looks for an older release'
FROM titled
WHERE needs_newer_rust;
