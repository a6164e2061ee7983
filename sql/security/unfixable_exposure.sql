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
    SELECT advisory, crate, version, semver_key(version) AS version_key FROM affected_versions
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
        exposed.crate,
        exposed.version,
        internal.lowest_fix(exposed.version_key, later.version, later.version_key) AS fixed_version
    FROM exposed
    JOIN safe_releases AS later ON later.advisory = exposed.advisory
        AND internal.plain_name(later.crate) = internal.plain_name(exposed.crate)
    GROUP BY exposed.advisory, exposed.crate, exposed.version
),

bounds AS MATERIALIZED (
    SELECT advisory, crate, req, unnest(internal.req_bounds(req))
    FROM requirements
    JOIN internal.advisory_ranges ON crate = dependency
),

blocking_reqs AS MATERIALIZED (
    SELECT advisory, crate, req FROM bounds
    EXCEPT
    SELECT advisory, bounds.crate, req
    FROM bounds
    JOIN safe_releases USING (advisory, crate)
    WHERE internal.within(version_key, low, high, prerelease_numbers)
),

-- These are rows of `lockfile_edges`. Taking apart only those of possible blockers spares most of the time.
edges AS (
    SELECT root, crate AS blocker, version AS blocker_version, unnest(internal.edges_in(edges), recursive := true)
    FROM internal.locked_edges
    SEMI JOIN (
        FROM dependencies SEMI JOIN (SELECT crate AS dependency, req FROM blocking_reqs) USING (dependency, req)
    ) USING (crate, version)
),

blocked AS (
    SELECT DISTINCT
        root, root_version, advisory, crate, version, exposure.kind, depth, blocker, blocker_version, req, is_built
    FROM (SELECT root, dependency AS crate, dependency_version AS version, blocker, blocker_version, req FROM edges)
    JOIN blocking_reqs USING (crate, req)
    JOIN exposure USING (root, advisory, crate, version)
    WHERE depth > 0
    UNION ALL
    SELECT root, root_version, advisory, crate, version, kind, depth, NULL, NULL, NULL, is_built
    FROM exposure
    WHERE depth = 0
)

SELECT root, root_version, advisory, crate, version, kind, depth, blocker, blocker_version, req, fixed_version, is_built
FROM blocked
LEFT JOIN fixes USING (advisory, crate, version);
