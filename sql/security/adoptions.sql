-- The dependencies on a brand-new crate that an established crate added in a release that appeared after `since`.
-- An established crate is at least a year old at that release, and a brand-new one at most 30 days. A new crate with
-- one of the same owners, or without the dump one whose name starts with the same word, is left out.
-- Columns: `crate, version, previous_version, appeared_at, yanked, dependency, req, dependency_appeared_at`.
CREATE MACRO internal.adoptions(since) AS TABLE
WITH dated AS MATERIALIZED (
    FROM internal.recent_releases(since - INTERVAL 365 DAY)
),

-- A crate that has any other release is old.
births AS MATERIALIZED (
    SELECT crate, born_at
    FROM (SELECT crate, min(appeared_at) AS born_at, count(*) AS version_count FROM dated GROUP BY crate)
    SEMI JOIN crates USING (crate, version_count)
),

established AS MATERIALIZED (
    SELECT crate, version, appeared_at
    FROM dated
    LEFT JOIN births USING (crate)
    WHERE appeared_at > since AND (born_at IS NULL OR born_at <= appeared_at - INTERVAL 365 DAY)
),

on_new_crates AS MATERIALIZED (
    SELECT DISTINCT crate, version, appeared_at, dependency, req, born_at
    FROM dependencies
    JOIN (SELECT crate AS dependency, born_at FROM births WHERE born_at > since - INTERVAL 30 DAY) USING (dependency)
    JOIN established USING (crate, version)
    WHERE kind <> 'dev' AND dependency_registry IS NOT NULL AND born_at >= appeared_at - INTERVAL 30 DAY
),

steps AS MATERIALIZED (
    SELECT
        crate, version, yanked, lag(version) OVER (PARTITION BY crate ORDER BY version_key, version) AS previous_version
    FROM versions
    SEMI JOIN on_new_crates USING (crate)
    WHERE version_key IS NOT NULL
),

inherited AS (
    SELECT crate, version AS previous_version, dependency
    FROM dependencies
    SEMI JOIN on_new_crates USING (crate, dependency)
    WHERE kind <> 'dev' AND dependency_registry IS NOT NULL
),

owners AS MATERIALIZED (
    SELECT crate, list((kind, owner_id)) AS owners
    FROM crate_owners
    WHERE crate IN (SELECT unnest([crate, dependency]) FROM on_new_crates)
    GROUP BY crate
)

SELECT crate, version, previous_version, appeared_at, yanked, dependency, req, born_at AS dependency_appeared_at
FROM on_new_crates
JOIN steps USING (crate, version)
ANTI JOIN inherited USING (crate, previous_version, dependency)
LEFT JOIN owners AS ours USING (crate)
LEFT JOIN (SELECT crate AS dependency, owners FROM owners) AS theirs USING (dependency)
-- Anyone can choose a name, so the owners decide where the dump has both crates.
WHERE NOT coalesce(list_has_any(ours.owners, theirs.owners), internal.is_named_alike(crate, dependency));
