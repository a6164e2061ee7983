-- One row per advisory and release that it affects. Withdrawn advisories are left out.
-- key: advisory, crate, version
-- references: (advisory) -> advisories (advisory)
-- column advisory: The advisory's identifier, such as `RUSTSEC-2020-0071`.
-- column kind: The advisory's kind: `vulnerability`, `unsound`, `unmaintained` or `notice`.
CREATE TABLE affected_versions AS
SELECT advisory, crate, version, kind
FROM versions
JOIN internal.advisory_ranges USING (crate)
WHERE internal.is_affected(version_key, safe);
