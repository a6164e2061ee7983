-- One row per project, with the team that looks after it.
-- key: project
-- not null: team
-- column team: The team's name, from `teams.csv`.
SELECT project, team FROM projects LEFT JOIN 'teams.csv' USING (project);
