-- The dependencies of `packages` that a lockfile can follow: every target's, and none of kind `dev`.
-- `target` is the picked package. A dependency on another registry has none.
CREATE MACRO internal.declarations(packages, picks) AS TABLE
WITH declared AS (
    SELECT
        package, alias, dependency, req, optional, default_features, features, registry,
        hash(dependency, req) AS requirement
    -- A filter on one column reaches the Parquet scan, and that of the join on two does not.
    FROM (FROM dependencies WHERE crate IN (SELECT crate FROM query_table(packages)))
    JOIN query_table(packages) USING (crate, version)
    WHERE kind <> 'dev'
)

SELECT
    declared.* EXCLUDE (registry, requirement),
    CASE WHEN registry IS NULL THEN declared.requirement END AS requirement,
    CASE WHEN registry IS NULL THEN picked.package END AS target,
    CASE WHEN registry IS NULL THEN pick.live_count END AS live_count,
    CASE WHEN registry IS NULL THEN pick.problem ELSE 'it comes from another registry' END AS problem
FROM declared
LEFT JOIN query_table(picks) AS pick USING (requirement)
LEFT JOIN query_table(packages) AS picked USING (release);
