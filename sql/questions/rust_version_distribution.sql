-- One row per Rust release that default versions name as their `rust_version`, oldest first.
-- column rust_version: The Rust release, without its patch number. NULL stands for the crates that name none.
-- column crate_count: How many crates name it in their default version.
-- column cumulative_share: Among the crates that name a release, the share that names this one or an older one.
CREATE VIEW rust_version_distribution AS
WITH counts AS (
    SELECT rust_version_key(rust_version)[:2] AS numbers, count(*)::INTEGER AS crate_count
    FROM versions
    JOIN crates ON versions.crate = crates.crate AND version = default_version
    GROUP BY numbers
)

SELECT
    numbers[1] || '.' || numbers[2] AS rust_version,
    crate_count,
    CASE WHEN numbers IS NOT NULL THEN round(
        sum(crate_count) OVER (ORDER BY numbers NULLS LAST) / sum(crate_count) OVER (PARTITION BY numbers IS NULL), 4
    ) END AS cumulative_share
FROM counts
ORDER BY numbers NULLS LAST;
