-- Which of the crate's features each direct dependent asks for by name, in its default version. Leaving the defaults
-- on asks for `default`. Columns: `crate, version, kind, feature, via_feature`. `via_feature` is the dependent's own
-- feature that asks, or NULL when the declaration itself does. What these features turn on is not listed.
CREATE MACRO feature_requests(name) AS TABLE
WITH args AS MATERIALIZED (
    FROM internal.named_crate(name, or_dependency := true)
),

declared AS (
    SELECT crate, version, kind, default_features, features
    FROM internal.default_dependencies
    JOIN args ON dependency = arg_name
)

SELECT
    crate,
    version,
    kind,
    unnest(CASE WHEN default_features THEN list_append(features, 'default') ELSE features END) AS feature,
    NULL::VARCHAR AS via_feature
FROM declared
UNION
SELECT crate, version, kind, enabled_feature, via_feature
FROM internal.forwarded_features
JOIN args ON dependency = arg_name
-- This adds no row. It keeps the check of the name where no release has a dependency.
UNION ALL BY NAME
SELECT arg_name AS crate FROM args WHERE arg_name IS NULL;
