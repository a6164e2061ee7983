-- One row per flaw and release that it affects. Withdrawn advisories are left out. An advisory is about
-- crates.io's crate, and also affects a release of another registry with the same name, version and checksum.
-- key: advisory, crate, version
-- references: (advisory) -> advisories (advisory)
-- column advisory: The advisory's identifier, such as `RUSTSEC-2020-0071`.
-- column kind: The advisory's kind: `vulnerability`, `unsound`, `unmaintained` or `notice`.
CREATE TABLE affected_versions AS
WITH affected AS MATERIALIZED (
    SELECT advisory, crate, version, kind
    FROM versions
    JOIN internal.advisory_ranges USING (crate)
    WHERE internal.is_affected(version_key, safe)
),

-- Checksums are most of the bytes of `versions`. This way they are read only if another registry has such a release.
namesakes AS MATERIALIZED (
    SELECT advisory, affected.crate, version, kind, other.crate AS other_crate, checksum
    FROM (FROM versions WHERE registry <> 'crates.io') AS other
    JOIN affected USING (version)
    WHERE internal.plain_name(other.crate, registry) = internal.plain_name(affected.crate, 'crates.io')
)

SELECT advisory, crate, version, kind FROM affected
UNION ALL
SELECT advisory, other_crate, version, kind
FROM versions
JOIN namesakes USING (crate, version, checksum);
