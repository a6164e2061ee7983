-- How many of the built packages below are behind their newest release, and by how many years in all.
SELECT built_package_count AS built_packages, behind_count AS behind, libyears::DECIMAL(9, 1) AS libyears
FROM lockfile_lag
WHERE root = $crate AND built_package_count > 1;
