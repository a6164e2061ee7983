-- One row per crate, with the number of other crates whose lockfile builds or holds any version of it.
-- column built_by_count: How many other crates compile it, on some target, in their default version with default features.
-- column locked_by_count: How many other crates have it in their lockfile, built or not.
CREATE VIEW reach AS
-- Each crate's own lockfile builds it, and is taken off.
SELECT crate, (sum(built_by_count) - 1)::INTEGER AS built_by_count, (sum(locked_by_count) - 1)::INTEGER AS locked_by_count
FROM internal.reach_counts
GROUP BY crate;
