-- One row: the earliest and the latest time at which a project's lockfile was first recorded. NULL without projects.
SELECT min(known_since) AS earliest, max(known_since) AS latest
FROM (SELECT min(valid_from) AS known_since FROM project_packages_history GROUP BY project);
