-- Of the packages from a registry that each project builds: how many have a newer compatible release, and how many have
-- a newer one that is not compatible.
SELECT
    project,
    count(*) AS packages,
    count(*) FILTER (newest <> version) / count(*) AS behind,
    count(*) FILTER (newest_compatible <> version) AS compatible_updates,
    count(*) FILTER (newest <> newest_compatible) AS breaking_updates,
    count(*) FILTER (newest <> newest_compatible AND depth = 1) AS of_those_direct
FROM project_packages
WHERE newest IS NOT NULL AND scope <> 'unused'
GROUP BY project
ORDER BY behind DESC, project;
