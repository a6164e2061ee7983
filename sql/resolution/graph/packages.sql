-- Every release that could appear in a lockfile of `roots` under `picks`, whatever the features.
-- `package` numbers them by crate and then in version order, and `slot` is the highest in its compatible range.
CREATE MACRO internal.packages(roots, picks) AS TABLE
WITH RECURSIVE
picked AS MATERIALIZED (
    SELECT requirement, dependency, release FROM query_table(picks) WHERE release IS NOT NULL
),

pickable AS MATERIALIZED (
    SELECT release, list_concat(required, optional) AS requirements
    FROM (
        -- Unlike the hashes, the names come in runs, and the scan skips whole vectors by them.
        FROM internal.needs
        WHERE crate IN (SELECT DISTINCT dependency FROM picked UNION ALL SELECT crate FROM query_table(roots))
    )
    WHERE release IN (SELECT release FROM picked UNION ALL SELECT hash(crate, version) FROM query_table(roots))
),

nearby(release) AS (
    SELECT hash(crate, version) FROM query_table(roots) WHERE internal.computed((SELECT count(*) FROM pickable))
    UNION
    SELECT picked.release
    FROM (SELECT unnest(requirements) AS requirement FROM nearby JOIN pickable USING (release))
    JOIN picked USING (requirement)
),

found AS (
    SELECT DISTINCT * FROM (
        SELECT release, crate, version, version_key, compatible_range, links, published_at
        FROM internal.wanted_releases
        SEMI JOIN nearby USING (release)
        -- A root may be a release that nothing wants.
        UNION ALL
        SELECT
            hash(crate, version), crate, version, version_key, compatible_range(major, minor, patch), links,
            published_at
        FROM (FROM versions WHERE crate IN (SELECT crate FROM query_table(roots)))
        SEMI JOIN query_table(roots) USING (crate, version)
    )
)

SELECT * EXCLUDE (compatible_range), max(package) OVER (PARTITION BY crate, compatible_range) AS slot
FROM (SELECT (row_number() OVER (ORDER BY crate, version_key, version))::INTEGER AS package, * FROM found);
