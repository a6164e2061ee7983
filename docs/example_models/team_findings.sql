-- One row per team, with the number of vulnerabilities that are open in its projects.
-- key: team
-- history: true
-- warn: open_count < 10
CREATE TABLE team_findings AS
SELECT team, count(*) FILTER (kind = 'vulnerability' AND NOT ignored) AS open_count
FROM project_teams
LEFT JOIN project_findings USING (project)
GROUP BY team;
