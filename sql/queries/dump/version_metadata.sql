-- The rows of `version_metadata`, from the dump's files.
SELECT
    crates.name AS crate, num AS version, license, crate_size, downloads,
    date_trunc('second', created_at) AS published_at, gh_login AS published_by
FROM versions
JOIN crates ON crates.id = crate_id
LEFT JOIN users ON users.id = versions.published_by
