-- The rows of `project_findings`: the audited `findings`, each with the time since when it `was_open`, or else $now.
-- Two packages of one name and version, from different sources, give one row.
SELECT findings.* EXCLUDE (position) REPLACE (coalesce(was_open.first_seen_at, $now) AS first_seen_at)
FROM findings
LEFT JOIN was_open ON finding = {project: project, crate: crate, version: version, kind: kind, advisory: advisory}
QUALIFY row_number() OVER (PARTITION BY project, crate, version, kind, advisory ORDER BY findings.position) = 1
ORDER BY project, findings.position;
