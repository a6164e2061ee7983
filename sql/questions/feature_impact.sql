-- Which crates the removal of a feature would affect: one row per crate whose default version asks for it, by name or through
-- another feature, in any declaration that gets `version_range`. That is by default the range of the crate's default
-- version. Columns: `crate, version, by_name, through, optional, kinds, dependent_count`. One that asks `by_name` can
-- no longer take the new release, and the others lose the feature. `through` lists the other features that it asks for
-- and that lead to this one, `default` included. `optional` says that it asks only under a feature of its own.
CREATE MACRO feature_impact(name, feature, version_range := NULL) AS TABLE
-- Two parameters are named like columns. Those columns are always qualified here, and macros that name them cannot
-- be called.
WITH RECURSIVE given AS (
    SELECT version_range::VARCHAR AS arg_range
),

-- The feature stands apart, so that calls for several features of one crate share most of the work.
given_feature AS (
    SELECT feature::VARCHAR AS arg_feature
),

args AS MATERIALIZED (
    SELECT arg_name, coalesce(arg_range, newest_range) AS chosen_range
    FROM internal.newest_range(name), given
),

-- DISTINCT changes no row. It makes the planner narrow each table to the crate before any other join.
releases AS MATERIALIZED (
    SELECT crate, version
    FROM (SELECT DISTINCT crate, version, major, minor, patch FROM versions JOIN args ON crate = arg_name)
    JOIN args ON compatible_range(major, minor, patch) = chosen_range
),

defined AS MATERIALIZED (
    SELECT version, own_feature
    FROM (SELECT DISTINCT version, features.feature AS own_feature FROM features JOIN args ON crate = arg_name)
    JOIN releases USING (version)
),

checked AS MATERIALIZED (
    SELECT CASE
        WHEN release_count = 0 THEN error(concat(
            '`', arg_name, '` has no release in the range `', chosen_range, '`. A range is written like 1 or 0.4.'
        ))
        WHEN definition_count = 0 THEN error(concat(
            'No release of `', arg_name, '` in the range ', chosen_range, ' has a feature `', arg_feature, '`.'
        ))
        ELSE arg_feature
    END AS removed
    FROM
        args,
        given_feature,
        (SELECT count(*) AS release_count FROM releases),
        (SELECT count(*) AS definition_count FROM defined JOIN given_feature ON own_feature = arg_feature)
),

optionals AS (
    SELECT DISTINCT version, alias, true AS is_optional FROM dependencies JOIN args ON crate = arg_name WHERE optional
),

own_values AS (
    SELECT DISTINCT version, feature_values.feature AS implying, kind, alias, enabled_feature, weak
    FROM feature_values
    JOIN args ON crate = arg_name
),

-- `a/b` also enables the feature `a`, if `a` is an optional dependency.
implications AS MATERIALIZED (
    SELECT version, implying, CASE WHEN kind = 'feature' THEN enabled_feature ELSE alias END AS asked
    FROM own_values
    LEFT JOIN optionals USING (version, alias)
    WHERE kind = 'feature' OR (kind = 'dependency_feature' AND is_optional AND NOT weak)
),

-- In each release, the removed feature and those that turn it on.
leading_to_it (version, asked) AS (
    SELECT version, removed
    FROM defined
    JOIN checked ON own_feature = removed
    WHERE internal.computed((SELECT count(*) FROM implications))
    UNION
    SELECT version, implying FROM leading_to_it JOIN implications USING (version, asked)
),

in_range AS MATERIALIZED (
    SELECT req, best_version
    FROM (SELECT DISTINCT req, best_version FROM requirements JOIN args ON dependency = arg_name)
    JOIN releases ON best_version = version
),

requests AS (
    SELECT
        crate,
        version,
        kind,
        optional,
        best_version,
        unnest(CASE WHEN default_features THEN list_append(features, 'default') ELSE features END) AS asked
    FROM (FROM internal.default_dependencies JOIN args ON dependency = arg_name)
    JOIN in_range USING (req)
    UNION ALL
    SELECT crate, version, kind, true, best_version, enabled_feature
    FROM (FROM internal.forwarded_features JOIN args ON dependency = arg_name)
    JOIN in_range USING (req)
),

reached AS (
    SELECT
        crate,
        version,
        bool_or(asked = removed) AS by_name,
        list_sort(coalesce(list(DISTINCT asked) FILTER (asked <> removed), [])) AS through,
        bool_and(optional) AS optional,
        list_sort(list(DISTINCT kind)) AS kinds
    FROM requests
    CROSS JOIN checked
    LEFT JOIN (SELECT version AS best_version, asked, true AS leads FROM leading_to_it) USING (best_version, asked)
    WHERE asked = removed OR leads
    GROUP BY crate, version
)

SELECT crate, version, by_name, through, optional, kinds, dependent_count
FROM reached
JOIN crates USING (crate)
-- This adds no row. It keeps the check of the arguments where the crate has no dependent.
UNION ALL BY NAME
SELECT removed AS crate FROM checked WHERE removed IS NULL
ORDER BY by_name DESC, dependent_count DESC, crate;
