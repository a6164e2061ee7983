-- One row per crate and requirement on this index that any of its releases declares.
-- key: crate, dependency, req
-- partitioned: true
-- column in_default: Whether the crate's default version declares it.
-- column kind_bits: The kinds under which any release declares it, as the sum of their `kind_bit`.
-- column default_kind_bits: The same for the default version.
CREATE TABLE internal.uses AS
WITH defaults AS (
    SELECT
        crate,
        arg_max(version, internal.default_rank(invalid_reason, yanked, prerelease, version_key, version))
            AS default_version
    FROM versions
    GROUP BY crate
)

SELECT
    crate,
    dependency,
    req,
    bool_or(version = default_version) AS in_default,
    bit_or(internal.kind_bit(kind)) AS kind_bits,
    bit_or(CASE WHEN version = default_version THEN internal.kind_bit(kind) ELSE 0 END) AS default_kind_bits
FROM dependencies
JOIN defaults USING (crate)
WHERE registry IS NULL
GROUP BY crate, dependency, req;
