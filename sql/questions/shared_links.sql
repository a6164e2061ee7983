-- One row per `links` value and crate, for the values that several crates declare. Cargo refuses a lockfile with two
-- packages that declare the same one.
-- column version: The crate's highest release that declares the value.
-- column in_default_version: Whether the crate's default version declares it.
-- column crate_count: How many crates declare the value in some release.
CREATE VIEW shared_links AS
SELECT
    links,
    crate,
    arg_max(version, coalesce(version_key, '')) AS version,
    bool_or(version = default_version) AS in_default_version,
    (count(*) OVER (PARTITION BY links))::INTEGER AS crate_count
FROM versions
JOIN crates USING (crate)
WHERE links IS NOT NULL
GROUP BY links, crate
QUALIFY crate_count > 1
ORDER BY links, crate;
