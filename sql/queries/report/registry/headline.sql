-- One row with the figures at the top of the registry's report.
SELECT
    count(*) AS crates,
    sum(version_count)::BIGINT AS releases,
    sum(yanked_count)::BIGINT AS yanked_releases,
    (SELECT count(*) FROM dependencies) AS dependencies,
    (SELECT count(*) FROM lockfiles) AS locked_packages
FROM crates;
