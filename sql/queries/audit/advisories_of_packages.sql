-- One row per locked package and advisory that affects it, with the fields of its finding.
-- The four lists have one value for each package: its crate, its version and that version's key, and the crate as
-- `advisories` spells it. The ranges are matched here, because `affected_versions` has only releases of the index.
WITH packages AS (
    SELECT
        unnest($crates::TEXT[]) AS locked_crate,
        unnest($versions::TEXT[]) AS version,
        unnest($version_keys::TEXT[]) AS version_key,
        unnest($advised_crates::TEXT[]) AS crate
)

SELECT
    locked_crate,
    version,
    crate,
    affected_os,
    affected_arch,
    len(list_filter(safe, lambda _range: _range.low > version_key)) > 0 AS has_later_fix,
    reported_on,
    {
        advisory: advisory, kind: ranges.kind, title: title, aliases: aliases, cvss: cvss, url: url, patched: patched,
        unaffected: unaffected, score: score, severity: severity, malicious: list_contains(categories, 'malicious')
    } AS fields
FROM packages
JOIN internal.advisory_ranges AS ranges USING (crate)
JOIN advisories USING (advisory, crate)
WHERE internal.is_affected(version_key, safe)
ORDER BY advisory;
