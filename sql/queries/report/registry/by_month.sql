-- What was published in each month, and how many dependencies and features the month's middle release declares.
SELECT
    month,
    new_crate_count AS new_crates,
    release_count AS releases,
    active_crate_count AS active_crates,
    median_dependency_count::DECIMAL(9, 1) AS median_dependencies,
    median_feature_count::DECIMAL(9, 1) AS median_features
FROM registry_by_month
-- A registry may write year 1 or 9999 for an unknown time.
WHERE year(month) BETWEEN 2000 AND 2100
ORDER BY month DESC;
