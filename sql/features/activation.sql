-- What a build of a release turns on, given its requested features. A row has either one enabled `feature`, or the
-- `alias`, `dependency` and `req` of one dependency that is used.
CREATE MACRO internal.activation(arg_name, arg_vers, arg_features, arg_defaults) AS TABLE
WITH RECURSIVE
asked AS MATERIALIZED (
    SELECT crate, version, requested, defaults
    FROM internal.request(arg_name, arg_vers, arg_features, arg_defaults, NULL)
),

asked_dependencies AS MATERIALIZED (SELECT dependencies.* FROM dependencies JOIN asked USING (crate, version)),
asked_values AS MATERIALIZED (SELECT feature_values.* FROM feature_values JOIN asked USING (crate, version)),

-- As one list, the release's features are found before they are compared with those that are on. The planner would
-- otherwise compare all of `features`.
offered AS (SELECT list(feature) AS names FROM features JOIN asked USING (crate, version)),

own_steps AS MATERIALIZED (
    SELECT feature, enables
    FROM internal.feature_steps('asked_dependencies', 'asked_values')
    WHERE dependency IS NULL AND NOT weak
),

enabled(feature) AS (
    SELECT unnest(list_append(requested, CASE WHEN defaults THEN 'default' ELSE '' END))
    FROM asked
    WHERE internal.computed((SELECT count(*) FROM own_steps))
    UNION
    SELECT enables FROM enabled JOIN own_steps USING (feature)
)

SELECT feature, NULL AS alias, NULL AS dependency, NULL AS req
FROM enabled, offered
WHERE list_contains(names, feature)
UNION ALL
SELECT DISTINCT NULL, alias, dependency, req
FROM asked_dependencies
WHERE kind <> 'dev' AND (NOT optional OR 'dep:' || alias IN (FROM enabled));
