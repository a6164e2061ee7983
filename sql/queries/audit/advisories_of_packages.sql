-- One row per locked package and advisory that affects it, with the fields of its finding.
-- $packages has a list for each package: its crate, its version, the crate as `advisories` spells it, and the version's
-- key. The ranges are matched here, because `affected_versions` has only releases of the index.
WITH packages AS (
    SELECT package[1] AS locked_crate, package[2] AS version, package[3] AS crate, package[4] AS version_key
    FROM unnest($packages::TEXT[][]) AS given(package)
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
