-- One row with the checked arguments of a macro such as `resolve`: the release they name, and the `requested` features.
-- An unknown crate, version or feature is an error. A crate that had no release by `arg_as_of` gives no row.
CREATE MACRO internal.request(arg_name, arg_vers, arg_features, arg_defaults, arg_as_of) AS TABLE
WITH args AS MATERIALIZED (
    SELECT
        arg_name::VARCHAR AS asked_crate,
        arg_vers::VARCHAR AS asked_version,
        coalesce(arg_features::VARCHAR[], []) AS requested,
        coalesce(arg_defaults::BOOLEAN, true) AS defaults,
        internal.utc(arg_as_of) AS cutoff
),

releases AS MATERIALIZED (
    SELECT version, invalid_reason, yanked, prerelease, version_key, published_at,
        (asked_version IS NULL OR version = asked_version) AS named,
        (cutoff IS NULL OR published_at <= cutoff) AS published
    FROM versions
    JOIN args ON crate = asked_crate
),

chosen AS MATERIALIZED (
    SELECT
        count(*) AS release_count,
        count_if(named) AS named_count,
        count_if(named AND published_at IS NULL) AS undated_count,
        arg_max(
            {version: version, invalid_reason: invalid_reason},
            internal.default_rank(invalid_reason, yanked, prerelease, version_key, version)
        ) FILTER (named AND published) AS release
    FROM releases
),

offered AS (
    SELECT coalesce(list(feature), []) AS names
    FROM features
    JOIN args ON crate = asked_crate
    JOIN chosen ON version = chosen.release.version
),

checked AS (
    SELECT *, list_filter(requested, lambda _f: NOT list_contains(names, _f)) AS unknown
    FROM args, chosen, offered
)

SELECT asked_crate AS crate, release.version, release.invalid_reason, requested, defaults, cutoff
FROM checked
WHERE CASE
    WHEN release_count = 0 THEN internal.no_such_crate(asked_crate, NULL)
    WHEN named_count = 0 THEN error(concat('`', asked_crate, '` has no version `', asked_version, '`.'))
    WHEN cutoff IS NOT NULL AND undated_count > 0 THEN internal.no_publish_times('`' || asked_crate || '`')
    WHEN release IS NULL AND asked_version IS NULL THEN false
    WHEN release IS NULL
        THEN error(concat('`', asked_crate, ' ', asked_version, '` was not published by ', cutoff, '.'))
    WHEN list_count(requested) < len(requested) THEN error('`with_features` holds a NULL, which names no feature.')
    WHEN len(unknown) > 0
        THEN error(concat('`', asked_crate, ' ', release.version, '` has no feature `', unknown[1], '`.'))
    ELSE true
END;
