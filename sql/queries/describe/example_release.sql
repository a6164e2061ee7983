-- One release for the examples to name, so that they run in this very warehouse, with the release before it, one of its
-- features and any advisory. It is a much-used crate's default version, if possible with a feature and with publish times.
WITH popular AS (
    FROM crates ORDER BY last_published_at IS NULL, dependent_count DESC, crate LIMIT 20
),

example AS (
    SELECT popular.crate, default_version, min(feature) FILTER (feature <> 'default') AS chosen
    FROM popular
    LEFT JOIN features ON features.crate = popular.crate AND version = default_version
    GROUP BY ALL
    ORDER BY chosen IS NULL, min(last_published_at) IS NULL, min(dependent_count) DESC, popular.crate
    LIMIT 1
)

SELECT
    crate,
    default_version,
    (
        SELECT arg_max(version, version_key) FROM versions
        WHERE versions.crate = example.crate AND version_key < semver_key(default_version) AND NOT yanked
    ),
    chosen,
    (
        SELECT arg_max(advisory, (dependent_count, advisory)) FROM advisories JOIN crates USING (crate)
        WHERE len(patched) > 0 AND NOT withdrawn
    )
FROM example;
