-- What a feature request turns on in a build: rows of a `feature`, and rows of an `alias`, `dependency` and `req`.
CREATE MACRO internal.activation(arg_name, arg_vers, arg_features, arg_defaults) AS TABLE
WITH asked AS MATERIALIZED (
    SELECT 0 AS package, crate, version, requested, defaults
    FROM internal.request(arg_name, arg_vers, arg_features, arg_defaults, NULL)
),

declared AS MATERIALIZED (
    SELECT package, alias, dependency, req, optional
    FROM dependencies
    JOIN asked USING (crate, version)
    WHERE kind <> 'dev'
),

asked_optionals AS (
    SELECT package, alias FROM declared WHERE optional
),

asked_features AS (
    SELECT package, unnest(requested) AS feature FROM asked
    UNION
    SELECT package, 'default' FROM asked WHERE defaults
),

asked_tables AS MATERIALIZED (
    FROM internal.feature_tables('asked')
),

enabled AS MATERIALIZED (
    FROM internal.feature_closure('asked_features', 'asked_tables', 'asked_optionals')
)

SELECT DISTINCT feature, NULL AS alias, NULL AS dependency, NULL AS req FROM enabled
UNION
SELECT NULL, alias, dependency, req
FROM declared
WHERE NOT optional OR alias IN (SELECT alias FROM enabled WHERE NOT weak AND alias IS NOT NULL);
