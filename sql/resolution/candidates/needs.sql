-- One row per release that has dependencies on this index outside `dev`, with the hashes of its requirements.
-- partitioned: true
-- column release: The hash of the release's crate and version.
-- column required: The requirements that hold whatever the features.
-- column optional: The requirements that a feature turns on.
CREATE TABLE internal.needs AS
SELECT
    crate,
    hash(crate, version) AS release,
    list(hash(dependency, req)) FILTER (NOT optional) AS required,
    list(hash(dependency, req)) FILTER (optional) AS optional
FROM dependencies
WHERE kind <> 'dev' AND registry IS NULL
GROUP BY crate, release;
