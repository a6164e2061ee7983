-- How many dependents on the newest range name a feature, and how many more get it through another one. These are the
-- default version's features that are named least, 30 at most.
WITH offered AS (
    SELECT feature
    FROM feature_usage($crate)
    WHERE in_default_version
    ORDER BY dependent_count, feature
    LIMIT 30
)
SELECT feature, named_by, reached_through_another
FROM offered, LATERAL (
    SELECT count(*) FILTER (by_name) AS named_by, count(*) FILTER (NOT by_name) AS reached_through_another
    FROM feature_impact($crate, offered.feature)
)
ORDER BY named_by + reached_through_another, feature;
