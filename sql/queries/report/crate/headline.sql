-- One row with the figures at the top of a crate's report.
SELECT
    default_version,
    version_count AS releases,
    dependent_count AS direct_dependents,
    (SELECT built_by_count FROM reach WHERE crate = $crate) AS built_by_others,
    (SELECT count(*) FROM lockfiles WHERE root = $crate AND is_built) AS built_packages,
    package_count AS locked_packages
FROM crates
JOIN resolutions USING (crate)
WHERE crate = $crate;
