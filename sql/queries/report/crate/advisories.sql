-- Advisories about a package in that lockfile, those that a build compiles first, and about the crate's other releases.
SELECT advisory, exposure.kind, title, exposure.crate || ' ' || version AS affects, depth, is_built
FROM exposure
JOIN advisories USING (advisory, crate)
WHERE root = $crate
UNION ALL
SELECT advisory, advisories.kind, title, count(*) || ' of its other releases', NULL, NULL
FROM affected_versions
JOIN advisories USING (advisory, crate)
JOIN crates USING (crate)
WHERE crate = $crate AND version <> default_version
GROUP BY advisory, advisories.kind, title
ORDER BY is_built DESC NULLS LAST, depth, advisory DESC, affects;
