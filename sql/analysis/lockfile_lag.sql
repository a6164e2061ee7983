-- One row per lockfile, with how far its built packages lag behind their crates' default versions. A root that does not
-- resolve builds only itself and so has no lag: `resolutions` tells those apart.
-- column built_package_count: How many of its packages a build compiles, the root included.
-- column behind_count: How many of those are at least one release behind, as `requirement_lag.releases_behind` counts.
-- column libyears: The sum of the time from each built release to its crate's default version, in years of 365.25 days.
--   NULL if one of their publish times is unknown.
CREATE VIEW lockfile_lag AS
SELECT
    root,
    count(*)::INTEGER AS built_package_count,
    count(*) FILTER (releases_behind > 0)::INTEGER AS behind_count,
    CASE WHEN count(seconds_behind) = count(*) THEN sum(seconds_behind) / (365.25 * 86400) END AS libyears
FROM lockfiles
LEFT JOIN internal.release_lags USING (crate, version)
WHERE is_built
GROUP BY root;
