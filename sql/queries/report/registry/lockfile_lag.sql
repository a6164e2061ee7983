-- The crates that resolve and build another, by the share of their built packages that are behind the newest release.
SELECT
    if(behind_count = 0, '', '≤') || (10 * ceil(10 * behind_count / built_package_count))::INTEGER || '%' AS behind,
    count(*) AS crate_count,
    median(libyears)::DECIMAL(9, 1) AS median_libyears
FROM lockfile_lag
WHERE built_package_count > 1
GROUP BY behind
ORDER BY min(behind_count / built_package_count);
