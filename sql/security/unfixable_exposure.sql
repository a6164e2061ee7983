-- One row per exposure that no `cargo update` can fix, and package of the lockfile whose requirement blocks the fix:
-- every release that it allows is affected or yanked. Where the root itself is affected, there is no blocker.
-- column advisory: The advisory's identifier, such as `RUSTSEC-2020-0071`.
-- column kind: The advisory's kind: `vulnerability`, `unsound`, `unmaintained` or `notice`.
-- column blocker: The package that depends directly on the affected one. NULL where the root itself is affected.
-- column blocker_version: The blocker's version in the lockfile.
-- column req: The blocker's requirement on the affected crate.
-- column fixed_version: The lowest later release that is not affected or yanked, or NULL. It is stable, unless
--   the affected version is a pre-release and has no stable fix.
CREATE VIEW unfixable_exposure AS
WITH exposed AS MATERIALIZED (
    SELECT advisory, crate, version, semver_key(version) AS version_key FROM (
        SELECT DISTINCT advisory, crate, version FROM exposure
    )
),

safe_releases AS MATERIALIZED (
    SELECT advisory, crate, version, version_key
    FROM versions
    JOIN internal.advisory_ranges USING (crate)
    WHERE internal.is_candidate(invalid_reason, yanked) AND NOT internal.is_affected(version_key, safe)
),

fixes AS (
    SELECT
        exposed.advisory,
        exposed.version,
        internal.lowest_fix(exposed.version_key, later.version, later.version_key) AS fixed_version
    FROM exposed
    JOIN safe_releases AS later ON later.advisory = exposed.advisory
    GROUP BY exposed.advisory, exposed.version
),

declared AS MATERIALIZED (
    SELECT crate AS blocker, version AS blocker_version, dependency AS crate, req, bool_and(optional) AS optional
    FROM dependencies
    SEMI JOIN lockfiles USING (crate, version)
    WHERE dependencies.kind <> 'dev' AND registry IS NULL AND dependency IN (SELECT crate FROM exposed)
    GROUP BY dependencies.crate, version, dependency, req
),

bounds AS MATERIALIZED (
    SELECT crate, req, unnest(internal.req_bounds(req)) FROM (SELECT DISTINCT crate, req FROM declared)
),

blocking_reqs AS (
    SELECT exposed.advisory, crate, exposed.version, req
    FROM exposed
    JOIN bounds USING (crate)
    WHERE internal.within(exposed.version_key, low, high, prerelease_numbers) AND NOT EXISTS (
        FROM safe_releases AS safe
        WHERE safe.advisory = exposed.advisory AND internal.within(safe.version_key, low, high, prerelease_numbers)
    )
),

locked_blockers AS (
    SELECT root, advisory, blocking_reqs.crate, blocking_reqs.version, blocker, blocker_version, req, optional
    FROM blocking_reqs
    JOIN declared USING (crate, req)
    JOIN lockfiles ON lockfiles.crate = blocker AND lockfiles.version = blocker_version
),

blocked AS (
    SELECT root, root_version, advisory, crate, version, kind, depth, blocker, blocker_version, req
    FROM exposure
    JOIN locked_blockers USING (root, advisory, crate, version)
    -- Only the recorded parent is known to have an optional dependency turned on.
    WHERE depth > 0 AND (NOT optional OR (blocker = parent AND blocker_version = parent_version))
    UNION ALL
    SELECT root, root_version, advisory, crate, version, kind, depth, NULL, NULL, NULL
    FROM exposure
    WHERE depth = 0
)

SELECT root, root_version, advisory, crate, version, kind, depth, blocker, blocker_version, req, fixed_version
FROM blocked
LEFT JOIN fixes USING (advisory, version);
