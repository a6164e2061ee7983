-- What changed from each release of the crate to the next, in version order. Columns: `version, previous_version,
-- subject, change, item, kind, target, old_value, new_value`. `subject` is `dependency` or `feature`. `change` is
-- `added`, `removed`, `repinned` for a dependency's requirement, or `changed` for what a feature enables.
CREATE MACRO release_changes(name) AS TABLE
WITH args AS MATERIALIZED (
    FROM internal.named_crate(name)
),

steps AS MATERIALIZED (
    SELECT version, version_key, lag(version) OVER (ORDER BY version_key, version) AS previous_version
    FROM versions
    JOIN args ON crate = arg_name
    WHERE version_key IS NOT NULL
),

-- A release can name one crate under several aliases, each with its own requirement.
items AS MATERIALIZED (
    SELECT
        version,
        'dependency' AS subject,
        dependency AS item,
        kind,
        target,
        array_to_string(list_sort(list(DISTINCT req)), ' and ') AS value
    FROM dependencies
    JOIN args ON crate = arg_name
    GROUP BY version, dependency, kind, target
    UNION ALL
    SELECT version, 'feature', feature, NULL, NULL, coalesce(array_to_string(list_sort(enables), ', '), '')
    FROM features
    JOIN args ON crate = arg_name
),

sides AS (
    SELECT steps.*, subject, item, kind, target, value AS old_value, NULL AS new_value
    FROM steps
    JOIN items ON items.version = steps.previous_version
    UNION ALL
    SELECT steps.*, subject, item, kind, target, NULL, value
    FROM steps
    JOIN items USING (version)
    WHERE previous_version IS NOT NULL
),

compared AS (
    SELECT
        version,
        version_key,
        previous_version,
        subject,
        item,
        kind,
        target,
        any_value(old_value) AS old_value,
        any_value(new_value) AS new_value
    FROM sides
    GROUP BY version, version_key, previous_version, subject, item, kind, target
)

SELECT
    version,
    previous_version,
    subject,
    CASE
        WHEN old_value IS NULL THEN 'added'
        WHEN new_value IS NULL THEN 'removed'
        WHEN subject = 'dependency' THEN 'repinned'
        ELSE 'changed'
    END AS change,
    item,
    kind,
    target,
    old_value,
    new_value
FROM compared
WHERE old_value IS DISTINCT FROM new_value
ORDER BY version_key, subject, item, kind, target;
