-- One row per normal dependency of a default version, with how far the best match of its requirement lags behind.
-- A requirement that is declared twice, as for two targets, has one row. Those on a registry that is not loaded have none.
-- column picked_version: The highest release that the requirement admits and Cargo may choose. NULL if there is none.
-- column newest_version: The dependency's default version. NULL if the index lacks the crate.
-- column releases_behind: How many releases are above the picked one and up to the newest, without yanked ones and
--   pre-releases.
-- column days_behind: The time from the picked release to the newest, and never negative. NULL without their publish times.
CREATE VIEW requirement_lag AS
SELECT
    uses.crate,
    dependency,
    req,
    best_version AS picked_version,
    default_version AS newest_version,
    releases_behind,
    seconds_behind / 86400 AS days_behind
FROM internal.uses
JOIN requirements USING (dependency, req)
LEFT JOIN crates ON crates.crate = dependency
LEFT JOIN internal.release_lags AS lags ON lags.crate = dependency AND lags.version = best_version
WHERE default_kind_bits & internal.kind_bit('normal') <> 0;
