-- One row per crate and advisory, with the versions of the index that it affects.
SELECT
    crate,
    advisory,
    affected.kind = 'vulnerability' AS is_vulnerability,
    list_contains(any_value(categories), 'malicious') AS is_malicious,
    list(version) AS versions
FROM affected_versions AS affected
JOIN advisories USING (advisory, crate)
GROUP BY ALL;
