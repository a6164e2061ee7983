-- The Rust versions declared by the crates that build the newest range. Needing more than one of them breaks the
-- promise of `broken_above` crates.
SELECT
    array_to_string(rust_version_key(rust_version)[:2], '.') AS declared,
    count(*) AS crates,
    (sum(count(*)) OVER (ORDER BY min(rust_version_key(rust_version))))::BIGINT AS broken_above
FROM rust_version_impact($crate, '2')
SEMI JOIN (SELECT root AS crate, version AS locked_version FROM lockfiles WHERE lockfiles.crate = $crate AND is_built)
    USING (crate, locked_version)
GROUP BY declared
ORDER BY broken_above;
