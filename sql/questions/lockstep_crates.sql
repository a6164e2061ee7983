-- Which crates release in lockstep with this one. Two releases are in step if they have the same version, are linked by
-- requirements that name that very version, and came out within two days of each other where times are known.
-- A crate is listed if at least two releases are in step, and half of those of whichever crate has fewer. Columns:
-- `crate, shared_count, share, last_shared_version`.
CREATE MACRO lockstep_crates(name) AS TABLE
WITH RECURSIVE args AS MATERIALIZED (
    FROM internal.named_crate(name)
),

own AS MATERIALIZED (
    SELECT crate, version, version_key, published_at FROM versions JOIN args ON crate = arg_name
),

ties AS MATERIALIZED (
    SELECT crate, version, dependency
    FROM dependencies
    WHERE dependency_registry IS NOT NULL AND ltrim(req, '^=~ ') = split_part(version, '+', 1)
        AND version IN (SELECT version FROM own)
),

anchors AS (
    SELECT crate AS dependency, version FROM own
    UNION
    SELECT ties.dependency, ties.version
    FROM anchors
    JOIN ties ON ties.crate = anchors.dependency AND ties.version = anchors.version
),

tied AS (
    SELECT DISTINCT crate, version
    FROM (
        SELECT dependency AS crate, version FROM anchors
        UNION ALL
        SELECT crate, version FROM ties JOIN anchors USING (dependency, version)
    )
),

shared AS (
    SELECT tied.crate, count(*)::INTEGER AS shared_count, arg_max(version, own.version_key) AS last_shared_version
    FROM tied
    JOIN versions USING (crate, version)
    JOIN own USING (version)
    WHERE tied.crate <> own.crate AND coalesce(abs(epoch(versions.published_at - own.published_at)) <= 2 * 86400, true)
    GROUP BY tied.crate
),

shares AS (
    SELECT *, shared_count / least(version_count, (SELECT count(*) FROM own)) AS exact_share
    FROM shared
    JOIN crates USING (crate)
)

SELECT crate, shared_count, round(exact_share, 2) AS share, last_shared_version
FROM shares
WHERE shared_count >= 2 AND exact_share >= 0.5
ORDER BY shared_count DESC, crate;
