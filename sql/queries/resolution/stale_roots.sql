-- Each crate that has `changed`, or whose last search `consulted` one that has, with its default version if it has one.
WITH stale AS (
    FROM changed
    UNION
    SELECT unnest(roots) FROM consulted SEMI JOIN changed USING (crate)
)

SELECT crate, default_version FROM stale LEFT JOIN crates USING (crate) ORDER BY crate
