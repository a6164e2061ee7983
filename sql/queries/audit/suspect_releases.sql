-- One row per release that is suspect at the time $now, with the brand-new crates that it depends on.
SELECT crate, version, list(dependency ORDER BY dependency) AS dependencies
FROM internal.suspect_releases($now::TIMESTAMP)
GROUP BY crate, version;
