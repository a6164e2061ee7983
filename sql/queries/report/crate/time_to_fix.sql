-- For its ten latest advisories with a patch: how many direct dependents had to raise a requirement, how many have done
-- so, and after how many days.
WITH latest AS (
    SELECT advisory AS id
    FROM advisories
    WHERE crate = $crate AND advisory = flaw AND NOT withdrawn AND len(patched) > 0
    ORDER BY reported_on DESC, advisory DESC
    LIMIT 10
)
SELECT
    id AS advisory,
    count(*) AS had_to_act,
    count(fixed_in) AS have_acted,
    round(median(days))::INTEGER AS median_days
FROM latest, time_to_fix(latest.id)
GROUP BY id
ORDER BY id DESC;
