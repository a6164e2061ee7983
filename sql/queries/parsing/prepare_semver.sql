-- Prepares the statements by which the parser applies the macros of `sql/semver/`. Each takes a JSON list of texts.
-- Planning one of them takes ten times as long as running it for a partition.

-- Each version with its key and its parts. They are NULL for an invalid version.
PREPARE versions AS
SELECT text AS version, semver_key(text) AS version_key, unnest(internal.version_parts(text))
FROM (SELECT unnest(from_json($1::TEXT, '["TEXT"]')) AS text);

-- The requirements that Cargo refuses.
PREPARE invalid_reqs AS
SELECT text
FROM (SELECT unnest(from_json($1::TEXT, '["TEXT"]')) AS text)
WHERE NOT internal.is_req(text);

-- The values of `rust_version` that Cargo refuses.
PREPARE invalid_rust_versions AS
SELECT text
FROM (SELECT unnest(from_json($1::TEXT, '["TEXT"]')) AS text)
WHERE rust_version_key(text) IS NULL;
