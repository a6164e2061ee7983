-- How many direct dependents, on any version, ask for each feature by name. `default` counts those that leave the
-- defaults on.
SELECT feature, dependent_count, always_count, in_default_version
FROM feature_usage($crate)
WHERE dependent_count > 0;
