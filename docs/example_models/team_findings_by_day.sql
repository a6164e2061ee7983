-- One row per team and day, with the vulnerabilities that were open at the end of that day in UTC.
-- key: day, team
WITH days AS (
    SELECT unnest(generate_series(min(valid_from)::DATE, (now() AT TIME ZONE 'UTC')::DATE, INTERVAL 1 DAY))::DATE AS day
    FROM team_findings_history
)

SELECT day, team, open_count
FROM days
JOIN team_findings_history ON valid_from < day + 1 AND (valid_to IS NULL OR valid_to >= day + 1);
