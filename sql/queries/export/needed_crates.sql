-- One list: $crates, and every crate that their releases up to $as_of can come to need, dev-dependencies apart.
WITH RECURSIVE edges AS MATERIALIZED (
    SELECT DISTINCT crate, dependency
    FROM dependencies
    ANTI JOIN (SELECT crate, version FROM versions WHERE published_at > $as_of::TIMESTAMP) USING (crate, version)
    WHERE kind <> 'dev' AND dependency_registry IS NOT NULL
),

needed (crate) AS (
    SELECT unnest($crates::TEXT[])
    UNION
    SELECT dependency FROM needed JOIN edges USING (crate)
)

SELECT list(crate) AS crates FROM needed;
