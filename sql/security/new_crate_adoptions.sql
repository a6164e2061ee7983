-- One row per dependency on a brand-new crate that an established crate's newest release adds, the latest first.
-- Established is a year old at that release, and brand-new is at most 30 days old. It needs `published_at`.
-- column version: The crate's most recently published release.
-- column previous_version: The next lower release, which does not have the dependency.
-- column dependency_published_at: When the dependency's first release was published, in UTC.
-- column dependent_count: How many other crates depend directly on the established crate.
CREATE VIEW new_crate_adoptions AS
WITH newest AS MATERIALIZED (
    SELECT crate, version, version_key, published_at, yanked, dependent_count
    FROM versions
    JOIN crates USING (crate)
    WHERE published_at = last_published_at AND first_published_at <= published_at - INTERVAL 365 DAY
),

-- A release without a date may be of any age.
births AS (
    SELECT crate AS dependency, min(published_at) AS dependency_published_at
    FROM versions
    GROUP BY crate
    HAVING count(published_at) = count(*)
),

on_new_crates AS MATERIALIZED (
    SELECT DISTINCT
        crate, version, version_key, published_at, yanked, dependency, req, dependency_published_at, dependent_count
    FROM dependencies
    JOIN newest USING (crate, version)
    JOIN births USING (dependency)
    WHERE kind <> 'dev' AND dependency_registry IS NOT NULL
        AND dependency_published_at >= published_at - INTERVAL 30 DAY
),

predecessors AS (
    SELECT crate, adopter.version, arg_max(lower.version, lower.version_key) AS previous_version
    FROM on_new_crates AS adopter
    JOIN versions AS lower USING (crate)
    WHERE lower.version_key < adopter.version_key
    GROUP BY crate, adopter.version
),

inherited AS (
    SELECT crate, version AS previous_version, dependency
    FROM dependencies
    WHERE kind <> 'dev' AND dependency_registry IS NOT NULL
)

SELECT crate, version, previous_version, published_at, yanked, dependency, req, dependency_published_at, dependent_count
FROM on_new_crates
LEFT JOIN predecessors USING (crate, version)
ANTI JOIN inherited USING (crate, previous_version, dependency)
ORDER BY published_at DESC, crate, version, dependency, req;
