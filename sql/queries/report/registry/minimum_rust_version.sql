-- The `rust_version` of each crate's default version, for the crates that declare one.
SELECT rust_version, crate_count, cumulative_share
FROM rust_version_distribution
WHERE rust_version IS NOT NULL;
