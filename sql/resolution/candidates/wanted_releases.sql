-- One row per release of a crate that some requirement names.
-- key: rank
-- column rank: The release's place among them all, by crate and then in version order.
-- column release: The hash of `crate` and `version`.
-- column usable: Whether Cargo may choose it: it is valid and not yanked.
-- column compatible_range: The range of versions that Cargo treats as compatible with it.
CREATE TABLE internal.wanted_releases AS
SELECT
    (row_number() OVER (ORDER BY crate, version_key))::INTEGER AS rank,
    hash(crate, version) AS release,
    crate,
    version,
    version_key,
    yanked,
    internal.is_candidate(invalid_reason, yanked) AS usable,
    compatible_range(major, minor, patch) AS compatible_range,
    links,
    published_at
FROM versions
WHERE version_key IS NOT NULL AND crate IN (SELECT dependency FROM internal.wanted);
