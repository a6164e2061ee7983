-- One row per finding of the locked packages in the table `packages`, the worst first, for `audit` and for a build.
-- A row of the kind `not_checked` is no finding: its `reason` says which checks could not be made on the package.
-- `releases` has the rows of `versions` for the packages' crates, and `unreadable` those of `unreadable_advisories.sql`.
-- The ranges of advisories are matched here, because `affected_versions` has only the releases of the index.
WITH releases AS MATERIALIZED (
    SELECT
        crate, version, version_key, checksum, yanked, prerelease IS NULL AS is_stable,
        invalid_reason IS NULL AND NOT yanked AS is_usable, compatible_range(major, minor, patch) AS compatible_range
    FROM ($releases)
    WHERE version_key IS NOT NULL
),

unreadable AS MATERIALIZED ($unreadable),

removals AS (
    SELECT crate, version, max(removed_at) AS removed_at FROM removed_versions GROUP BY ALL
),

locked AS MATERIALIZED (
    SELECT
        place, crate, version, packages.version_key, is_in_file, new_dependencies, yanked, removed_at,
        packages.checksum AS lockfile_checksum,
        releases.checksum AS index_checksum,
        releases.crate IS NOT NULL AS is_known,
        registry IN (SELECT registry FROM registries) AS has_registry,
        -- Advisories are about the crates of crates.io.
        CASE WHEN registry = 'crates.io' THEN internal.canonical_name(name) END AS canonical_name
    FROM packages
    LEFT JOIN releases USING (crate, version)
    LEFT JOIN removals USING (crate, version)
    WHERE crate IS NOT NULL
),

in_force AS (
    SELECT crate, list({id: upper(advisory), flaw: upper(flaw)}) AS records, list(upper(flaw)) AS flaws
    FROM advisories
    WHERE NOT withdrawn AND registry IS NULL
    GROUP BY crate
),

-- A user may ignore an advisory by `own_ids`, which are the records of its flaw, or by `own_aliases`, which are those
-- of its aliases that name no flaw of the crate. Both are in capitals.
flaws AS (
    SELECT
        internal.canonical_name(crate) AS canonical_name, advisory, ranges.kind, safe, patches, title, aliases, cvss,
        url, patched, unaffected, score, severity, affected_os, affected_arch, reported_on,
        list_contains(categories, 'malicious') AS malicious,
        [_record.id FOR _record IN records IF _record.flaw = upper(advisory)] AS own_ids,
        [upper(_alias) FOR _alias IN aliases IF NOT list_contains(flaws, upper(_alias))] AS own_aliases
    FROM internal.advisory_ranges AS ranges
    JOIN advisories USING (advisory, crate)
    JOIN in_force USING (crate)
),

findings AS MATERIALIZED (
    SELECT place, flaws.* EXCLUDE (canonical_name)
    FROM locked
    JOIN flaws USING (canonical_name)
    WHERE internal.is_affected(version_key, safe)

    -- An advisory that has never been read may affect any version of its crate.
    UNION ALL BY NAME
    SELECT
        place, 'unreadable_advisory' AS kind, advisory, [upper(advisory)] AS own_ids,
        path || ' cannot be read: ' || reason AS title
    FROM locked
    JOIN unreadable USING (canonical_name)
    WHERE NOT has_copy

    UNION ALL BY NAME
    SELECT place, 'yanked' AS kind FROM locked WHERE yanked

    UNION ALL BY NAME
    SELECT place, 'suspect' AS kind, new_dependencies AS dependencies FROM locked WHERE len(new_dependencies) > 0

    UNION ALL BY NAME
    SELECT place, if(removed_at IS NULL, 'unknown_release', 'deleted') AS kind, removed_at
    FROM locked
    WHERE NOT is_known AND (removed_at IS NOT NULL OR has_registry)

    UNION ALL BY NAME
    SELECT place, 'checksum_mismatch' AS kind, lockfile_checksum, index_checksum
    FROM locked
    WHERE lower(lockfile_checksum) <> lower(nullif(index_checksum, ''))

    -- A stale lockfile and a changed source show in a project's own files.
    UNION ALL BY NAME
    SELECT place, own_finding AS kind FROM packages WHERE own_finding IS NOT NULL
),

causes AS MATERIALIZED (
    SELECT DISTINCT
        crate, version AS locked_version, version_key AS locked_key, coalesce(advisory, '') AS cause, safe, patches, patched
    FROM findings
    JOIN locked USING (place)
),

-- Each release of a finding's crate. Without an advisory, only the locked release has the finding.
others AS (
    SELECT
        crate, locked_version, cause, version, version_key, is_stable, is_usable, compatible_range,
        version_key > locked_key AS is_later,
        -- A stable version is never fixed by a pre-release: `>= 0.8.6, < 0.9.0` holds 0.9.0-alpha, which seldom has
        -- the patch. Only a stable version's key holds a `~`.
        is_stable OR NOT contains(locked_key, '~') AS is_ripe,
        if(safe IS NULL, version <> locked_version, NOT internal.is_affected(version_key, safe)) AS is_clean,
        patches IS NOT NULL AND internal.is_affected(version_key, patches) AS lacks_patch,
        (crate, version) IN (SELECT (crate, version) FROM affected_versions WHERE kind = 'vulnerability') AS is_vulnerable
    FROM causes
    JOIN releases USING (crate)
),

-- An early release is clean only because the flaw entered its compatible range later. It is a poor fix, since the
-- next `cargo update` would move on to the flaw.
ranked AS (
    SELECT
        *,
        is_clean AND is_later AND lacks_patch AND version_key < coalesce(
            max(version_key) FILTER (NOT is_clean AND is_stable AND is_usable)
                OVER (PARTITION BY crate, locked_version, cause, compatible_range),
            ''
        ) AS is_early
    FROM others
),

ways_out AS (
    SELECT
        crate, locked_version AS version, cause,
        arg_min(version, (NOT is_stable, is_vulnerable, is_early, version_key)) FILTER (is_later AND is_usable)
            AS fixed_version,
        arg_max(version, version_key) FILTER (NOT is_later AND is_usable) AS lower_version,
        list(version) FILTER (is_early) AS early_versions,
        bool_or(is_later) AS has_later_release
    FROM ranked
    WHERE is_clean AND is_ripe
    GROUP BY ALL
),

-- The lowest later version at which a `patched` range begins. RustSec reads a missing number as zero.
named_patches AS (
    SELECT crate, locked_version, cause, arg_min(version, version_key) AS version, min(version_key) AS version_key
    FROM (
        SELECT *, bound || repeat('.0', 3 - len(split(split_part(bound, '-', 1), '.'))) AS version, semver_key(version) AS version_key
        FROM (SELECT *, regexp_extract(unnest(patched), '(?:^|,)\s*(?:>=|[=^~])?\s*(\d[^,\s]*)', 1) AS bound FROM causes)
    )
    WHERE version_key > locked_key
    GROUP BY ALL
),

-- The warehouse has neither that release nor a clean, compatible one after it. It may be a backport.
lacking_patches AS (
    SELECT
        crate, locked_version AS version, cause,
        format(
            'The advisory names {} {}, which the warehouse lacks. Refresh it with `cratehouse build`.', crate, named.version
        ) AS lacking_patch
    FROM (SELECT *, internal.version_parts(version) AS parts FROM named_patches) AS named
    WHERE NOT EXISTS (
        FROM others
        WHERE others.crate = named.crate AND others.locked_version = named.locked_version AND others.cause = named.cause
            AND others.compatible_range = compatible_range(parts.major, parts.minor, parts.patch)
            AND (others.version_key = named.version_key OR (is_clean AND is_usable AND others.version_key > named.version_key))
    )
),

unreadable_of_crates AS (
    SELECT
        canonical_name,
        string_agg(
            'its advisory ' || path || ' could not be read' || if(has_copy, ', so the last good copy was used', ''),
            '; ' ORDER BY NOT has_copy, advisory
        ) AS reason
    FROM unreadable
    GROUP BY canonical_name
),

gaps AS (
    SELECT
        place, 'not_checked' AS kind,
        concat_ws('; ', unreadable_of_crates.reason, CASE
            WHEN NOT is_known AND removed_at IS NOT NULL THEN NULL
            WHEN NOT is_known THEN $unknown || if(has_registry, '', ', as the warehouse lacks its registry')
            WHEN coalesce(index_checksum, '') = '' THEN 'the index has no checksum to compare'
            WHEN is_in_file AND lockfile_checksum IS NULL THEN 'the lockfile has no checksum to compare'
        END) AS reason
    FROM locked
    LEFT JOIN unreadable_of_crates USING (canonical_name)
),

with_ways_out AS (
    SELECT
        *,
        -- Malware must go now, whatever may be published later.
        kind IN ('deleted', 'suspect') OR malicious IS TRUE AS must_go,
        -- The advisory calls a later version safe, and the registry has none yet, not even a yanked one.
        len(list_filter(safe, lambda _range: _range.low > version_key)) > 0 AND has_later_release IS NOT TRUE
            AS awaits_a_patch
    FROM (SELECT *, coalesce(advisory, '') AS cause FROM findings)
    JOIN (SELECT place, project, name, crate, version, version_key, scope FROM packages) USING (place)
    LEFT JOIN ways_out USING (crate, version, cause)
    LEFT JOIN lacking_patches USING (crate, version, cause)
),

-- `fixed_version` is the best later release that is clean. `lower_version` is the highest lower one, where that is worth
-- naming, and `may_go_down` says whether a fix may take it.
described AS (
    SELECT
        * EXCLUDE (safe, patches, project, name, crate, version, scope) REPLACE (
            CASE WHEN must_go OR kind = 'yanked' OR (fixed_version IS NULL AND lacking_patch IS NULL) THEN lower_version END
                AS lower_version,
            CASE WHEN NOT must_go THEN lacking_patch END AS lacking_patch
        ),
        crate AS known_as,
        lower_version IS NOT NULL AND (must_go OR (fixed_version IS NULL AND awaits_a_patch IS NOT TRUE)) AS may_go_down,
        row_number() OVER (
            ORDER BY internal.worst_first(kind, advisory, severity, score, scope, false),
                name, version, advisory NULLS FIRST, project, place, kind DESC
        ) AS rank
    FROM with_ways_out
)

FROM described
UNION ALL BY NAME
FROM gaps WHERE reason <> ''
ORDER BY rank;
