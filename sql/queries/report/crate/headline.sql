-- One row with the figures at the top of a crate's report.
SELECT
    default_version,
    version_count AS releases,
    dependent_count AS direct_dependents,
    (SELECT count(DISTINCT crate) FROM transitive_dependents($crate)) AS in_other_lockfiles,
    package_count AS locked_packages
FROM crates
JOIN resolutions USING (crate)
WHERE crate = $crate;
