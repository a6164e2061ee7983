-- How many direct dependents ask for each of the crate's features, unused ones included, the most used first. Columns:
-- `feature, dependent_count, always_count, in_default_version`. `always_count` leaves out those that ask only through
-- a feature of their own. `in_default_version` says whether the crate's default version has the feature.
-- Dependents on every version count, and those that get a feature through another one do not: see `feature_impact`.
CREATE MACRO feature_usage(name) AS TABLE
WITH args AS MATERIALIZED (
    FROM internal.named_crate(name, or_dependency := true)
),

offered AS (
    SELECT feature
    FROM features
    JOIN args ON crate = arg_name
    JOIN crates USING (crate)
    WHERE version = default_version
),

mentions AS (
    SELECT feature, crate, via_feature FROM feature_requests(name)
    UNION ALL
    SELECT feature, NULL, NULL FROM offered
)

SELECT
    feature,
    count(DISTINCT crate)::INTEGER AS dependent_count,
    (count(DISTINCT crate) FILTER (via_feature IS NULL))::INTEGER AS always_count,
    bool_or(crate IS NULL) AS in_default_version
FROM mentions
GROUP BY feature
ORDER BY dependent_count DESC, feature;
