-- One row per step of Cargo's feature activation: if `feature` is on in a release, then the feature `enables` is on too.
-- `enables` belongs to the same release or, if the row has a `dependency` and a `req`, to the release that satisfies them.
-- `declared` names a table with rows of `dependencies`, and `listed` one with rows of `feature_values`.
-- There are two made-up features: '' is on in every release that is used, and `dep:a` is on if the optional dependency
-- `a` is. With `if_defined`, it is no error if `enables` does not exist. A `weak` step, from `a?/b`, always counts for a
-- lockfile, but for a build only if something else turns `a` on: if the feature `only_with` is on too. `is_foreign` says
-- that the warehouse lacks the dependency's registry, and `is_for_host` that the step leads to a build-dependency.
CREATE MACRO internal.feature_steps(declared, listed) AS TABLE
WITH
followed AS NOT MATERIALIZED (
    SELECT
        *,
        CASE WHEN optional THEN 'dep:' || alias ELSE '' END AS feature,
        dependency_registry IS NULL AS is_foreign,
        kind = 'build' AS is_for_host
    FROM query_table(declared)
    WHERE kind <> 'dev'
),

steps_into_dependencies AS (
    SELECT
        crate, version, feature, dependency, req, is_foreign, is_for_host, '' AS enables, true AS if_defined,
        false AS weak, NULL::VARCHAR AS only_with
    FROM followed
    UNION ALL
    SELECT crate, version, feature, dependency, req, is_foreign, is_for_host, 'default', true, false, NULL
    FROM followed
    WHERE default_features
    UNION ALL
    SELECT
        crate, version, feature, dependency, req, is_foreign, is_for_host,
        unnest(list_filter(features, lambda _f: _f <> '')), false, false, NULL
    FROM followed
    UNION ALL
    SELECT
        crate, version, own.feature, dependency, req, is_foreign, is_for_host, enabled_feature, false, weak,
        CASE WHEN weak THEN followed.feature END
    FROM query_table(listed) AS own
    JOIN followed USING (crate, version, alias)
    WHERE own.kind = 'dependency_feature'
),

steps_within AS (
    SELECT
        crate,
        version,
        feature,
        CASE WHEN kind = 'feature' THEN enabled_feature ELSE 'dep:' || alias END AS enables,
        kind <> 'feature' AS if_defined,
        weak,
        false AS is_for_host
    FROM query_table(listed)
    UNION ALL
    -- `a/b` also enables the feature `a`, if `a` is an optional dependency.
    SELECT crate, version, feature, alias, true, false, false
    FROM query_table(listed)
    JOIN (SELECT DISTINCT crate, version, alias FROM followed WHERE optional) USING (crate, version, alias)
    WHERE kind = 'dependency_feature' AND NOT weak
)

FROM steps_into_dependencies
UNION ALL BY NAME
FROM steps_within;
