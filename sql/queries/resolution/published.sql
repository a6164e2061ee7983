-- What the index says of each release in `given` that has a valid version. `chosen` holds rows of `versions`.
SELECT crate, version, yanked, checksum
FROM chosen
SEMI JOIN given USING (crate, version)
WHERE version_key IS NOT NULL
