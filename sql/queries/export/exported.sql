-- Creates the temporary table `exported`, with one row per release that an export may hold.
-- $as_of leaves out later releases. $crates keeps only these crates, and $versions, a list of the same length, only one
-- version for each entry. Any of the three may be NULL.
CREATE OR REPLACE TEMP TABLE exported AS
SELECT
    crate,
    version,
    index_path,
    crate_file,
    crate_url,
    checksum,
    registry AS held_in,
    internal.plain_name(crate, registry) AS plain_name,
    -- Cargo allows no other crate name, and such a name cannot leave its folder or outgrow a file name.
    regexp_full_match(plain_name, '[\pL\pM\pN_-]+')
        AND regexp_full_match(version, '[^/\\\pC]*')
        AND strlen(plain_name || version) <= 240 AS fits
FROM versions
-- As in Cargo's own --publish-time, a release without a time stays.
WHERE coalesce(published_at <= $as_of::TIMESTAMP, true)
    AND ($crates::TEXT[] IS NULL OR crate IN (SELECT unnest($crates::TEXT[])))
    AND ($versions::TEXT[] IS NULL OR (crate, version) IN (SELECT unnest($crates::TEXT[]), unnest($versions::TEXT[])));
