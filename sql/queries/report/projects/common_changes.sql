-- The changes that close the most findings. A higher version also closes what a lower one would.
SELECT change, findings, vulnerabilities, severity, array_to_string(projects, ', ') AS projects
FROM project_changes
LIMIT 10;
