-- One row per flaw and release that it affects. Withdrawn advisories are left out. An advisory is about
-- crates.io's crate, and also affects a release of another registry with the same name, version and checksum.
-- key: advisory, crate, version
-- references: (advisory) -> advisories (advisory)
-- column advisory: The advisory's identifier, such as `RUSTSEC-2020-0071`.
-- column kind: The advisory's kind: `vulnerability`, `unsound`, `unmaintained` or `notice`.
CREATE TABLE affected_versions AS
WITH affected AS MATERIALIZED (
    SELECT advisory, crate, version, kind, checksum
    FROM versions
    JOIN internal.advisory_ranges USING (crate)
    WHERE internal.is_affected(version_key, safe)
),

elsewhere AS (
    SELECT crate, internal.plain_name(crate, registry) AS plain_name, version, checksum
    FROM versions
    WHERE registry <> 'crates.io'
)

SELECT advisory, crate, version, kind FROM affected
UNION ALL
SELECT advisory, elsewhere.crate, version, kind
FROM affected
JOIN elsewhere USING (version, checksum)
WHERE plain_name = internal.plain_name(affected.crate, 'crates.io');
