-- One row per locked package and advisory that affects it, with the fields of its finding.
-- $packages is JSON with a list for each package: its crate, its version, its canonical name and its version's key.
-- The ranges are matched here, because `affected_versions` has only releases of the index.
-- A user may ignore the advisory by `own_ids`, which are the records of its flaw, or by `own_aliases`, which are those of
-- its aliases that name no flaw of the crate. Both are in capitals.
WITH packages AS (
    SELECT package[1] AS locked_crate, package[2] AS version, package[3] AS name, package[4] AS version_key
    FROM unnest(from_json($packages, '[["TEXT"]]')) AS given(package)
),

in_force AS (
    SELECT crate, list({id: upper(advisory), flaw: upper(flaw)}) AS records, list(upper(flaw)) AS flaws
    FROM advisories
    WHERE NOT withdrawn AND registry IS NULL
    GROUP BY crate
)

SELECT
    locked_crate,
    version,
    affected_os,
    affected_arch,
    len(list_filter(safe, lambda _range: _range.low > version_key)) > 0 AS has_later_fix,
    reported_on,
    [_record.id FOR _record IN records IF _record.flaw = upper(advisory)] AS own_ids,
    [upper(_alias) FOR _alias IN aliases IF NOT list_contains(flaws, upper(_alias))] AS own_aliases,
    {
        advisory: advisory, kind: ranges.kind, title: title, aliases: aliases, cvss: cvss, url: url, patched: patched,
        unaffected: unaffected, score: score, severity: severity, malicious: list_contains(categories, 'malicious')
    } AS fields
FROM packages
JOIN internal.advisory_ranges AS ranges ON internal.canonical_name(ranges.crate) = name
JOIN advisories USING (advisory, crate)
JOIN in_force USING (crate)
WHERE internal.is_affected(version_key, safe)
ORDER BY advisory;
