-- Dependencies and features, compared with the version before. The newest come first.
SELECT
    version,
    subject || ' ' || change AS what_happened,
    string_agg(DISTINCT label, ', ' ORDER BY label) AS names,
    CASE WHEN subject = 'dependency' THEN concat_ws(' → ', old_value, new_value) END AS requirement
FROM (SELECT *, concat(item, ' (' || nullif(kind, 'normal') || ')') AS label FROM release_changes($crate))
GROUP BY version, subject, change, requirement
ORDER BY semver_key(version) DESC, subject, change, names, requirement;
