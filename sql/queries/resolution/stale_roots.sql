-- Each crate that has `changed`, or whose last search looked at one that has, with its default version if it has one
-- and the digest of that search. `holding` has the roots whose lockfile holds a changed crate.
WITH stale AS (
    FROM changed
    UNION
    FROM holding
    UNION
    SELECT root FROM (SELECT root, unnest(passed_over) AS crate FROM searches) SEMI JOIN changed USING (crate)
)

SELECT crate, default_version, digest
FROM stale
LEFT JOIN crates USING (crate)
LEFT JOIN searches ON root = crate
ORDER BY crate
