-- How soon the direct dependents of an advisory's crate took its fix: one row per crate that had to act, the quickest
-- first. Columns: `crate, fixed_in, fixed_at, days`. A dependent had to act if, when the first patched release came out,
-- its latest release had a requirement of one of the `kinds` that admits only affected releases. `fixed_in` is its first
-- later release without one, and `days` counts from that patched release. These are NULL until there is such a release.
-- Releases are taken in the order of their publish times, yanked ones included. A pre-release counts as the first
-- patch only if the advisory names it, or if no other release is patched. There is no row if none is.
-- An unknown advisory is an error, and so is a missing publish time.
CREATE MACRO time_to_fix(advisory_id, kinds := ['normal', 'build', 'dev']) AS TABLE
WITH args AS MATERIALIZED (
    SELECT advisory_id::VARCHAR AS arg_id, internal.kind_bits(kinds) AS arg_bits
),

-- The check yields the flaws. As a filter, the optimizer could drop it.
flaws AS MATERIALIZED (
    SELECT unnest(CASE
        WHEN count(flaw) > 0 THEN list(DISTINCT {advisory: flaw, crate: crate})
        ELSE error(concat(
            'The warehouse has no advisory ', coalesce('`' || min(arg_id) || '`', 'NULL'),
            '. `advisories` lists those that `build --advisories` loaded.'
        ))
    END, recursive := true)
    FROM args
    LEFT JOIN advisories ON advisory = arg_id
),

-- A range such as `>= 0.8.6, < 0.9.0` holds 0.9.0-alpha, which seldom has the patch. So a pre-release counts only if a
-- range begins at a pre-release of its numbers, or if no other release is patched.
judged AS (
    SELECT
        advisory,
        crate,
        published_at,
        NOT internal.is_affected(version_key, safe) AND NOT internal.is_affected(version_key, patches) AS is_patched,
        prerelease IS NOT NULL AND NOT list_contains(
            list_transform(patches, lambda _range: split_part(_range.low, '-', 1)), split_part(version_key, '-', 1)
        ) AS is_doubtful
    FROM versions
    JOIN (FROM internal.advisory_ranges JOIN flaws USING (advisory, crate)) USING (crate)
    WHERE version_key IS NOT NULL
),

first_patches AS MATERIALIZED (
    SELECT
        advisory,
        internal.plain_name(crate) AS plain_name,
        CASE
            WHEN count(published_at) = 0 OR bool_or(is_patched AND published_at IS NULL)
            THEN internal.no_publish_times('`' || crate || '`')
            ELSE arg_min(published_at, (is_doubtful, published_at)) FILTER (is_patched)
        END AS patched_at
    FROM judged
    GROUP BY advisory, crate
),

-- Another registry's copy of the crate is affected too.
affected AS MATERIALIZED (
    SELECT crate, version, patched_at
    FROM affected_versions
    JOIN first_patches
        ON first_patches.advisory = affected_versions.advisory AND plain_name = internal.plain_name(crate)
    WHERE patched_at IS NOT NULL
),

bounds AS (
    SELECT dependency AS crate, req, unnest(internal.req_bounds(req))
    FROM requirements
    WHERE dependency IN (SELECT crate FROM affected)
),

stuck_reqs AS MATERIALIZED (
    SELECT crate AS dependency, req, min(patched_at) AS patched_at
    FROM (SELECT crate, version, version_key FROM versions WHERE crate IN (SELECT crate FROM affected))
    JOIN bounds USING (crate)
    LEFT JOIN affected USING (crate, version)
    WHERE internal.within(version_key, low, high, prerelease_numbers)
    GROUP BY crate, req
    HAVING count(patched_at) = count(*)
),

stuck AS MATERIALIZED (
    SELECT DISTINCT dependency, patched_at, crate, version
    FROM dependencies
    JOIN stuck_reqs USING (dependency, req)
    CROSS JOIN args
    WHERE dependency_registry IS NOT NULL AND crate <> dependency AND internal.kind_bit(kind) & arg_bits <> 0
),

releases AS (
    SELECT
        dependency,
        crate,
        version,
        patched_at,
        published_at,
        (published_at, coalesce(version_key, ''), version) AS place,
        is_stuck IS NOT NULL AS is_stuck
    FROM versions
    JOIN (SELECT DISTINCT dependency, patched_at, crate FROM stuck) USING (crate)
    LEFT JOIN (SELECT dependency, crate, version, true AS is_stuck FROM stuck) USING (dependency, crate, version)
),

fixes AS (
    SELECT
        crate,
        arg_min(
            {fixed_in: version, fixed_at: published_at, days: internal.days_between(patched_at, published_at)}, place
        ) FILTER (published_at > patched_at AND NOT is_stuck) AS fix
    FROM releases
    GROUP BY dependency, crate
    HAVING CASE
        WHEN count(published_at) < count(*) THEN internal.no_publish_times('`' || crate || '`')
        ELSE arg_max(is_stuck, place) FILTER (published_at <= patched_at)
    END
)

-- Where an advisory is about several crates, a dependent is done when it has taken the last of their fixes.
SELECT crate, last_fix.fixed_in AS fixed_in, last_fix.fixed_at AS fixed_at, last_fix.days AS days
FROM (
    SELECT crate, CASE WHEN count(fix) = count(*) THEN arg_max(fix, (fix.fixed_at, fix.days)) END AS last_fix
    FROM fixes
    GROUP BY crate
)
-- This adds no row. It keeps the checks of the advisory and its times where nothing depends on the crate.
UNION ALL BY NAME
SELECT plain_name AS crate FROM first_patches WHERE NOT isfinite(patched_at)
ORDER BY days, crate;
