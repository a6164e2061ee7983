-- The graph that resolution walks. A node is a package and one thing asked of it: `package << 32 | request`, where
-- request 0 is the package alone, 1 the package with its default features, and any other number one feature.
-- A row says that `node` asks `request` of the package `target`, or that it runs into a `problem`.
-- A root's own request starts from the node `-package`.
CREATE MACRO internal.steps(roots, packages, declarations, fallbacks) AS TABLE
WITH RECURSIVE
own AS NOT MATERIALIZED (
    FROM query_table(declarations)
),

own_tables AS MATERIALIZED (
    FROM internal.feature_tables(packages)
),

starts AS MATERIALIZED (
    SELECT package, requested, defaults FROM query_table(roots) JOIN query_table(packages) USING (crate, version)
),

-- The features that anything here may ask of another package, and the packages that may be asked.
asks AS MATERIALIZED (
    SELECT DISTINCT * FROM (
        SELECT requirement, target, unnest(features) AS feature FROM own
        UNION ALL
        SELECT requirement, own.target, enabled_feature
        FROM own_tables
        JOIN own USING (package, alias)
        WHERE kind = 'dependency_feature'
    )
),

askees AS MATERIALIZED (
    SELECT requirement, target AS package, feature FROM asks WHERE target IS NOT NULL AND feature <> ''
    UNION ALL
    SELECT requirement, package, feature FROM asks JOIN query_table(fallbacks) USING (requirement) WHERE feature <> ''
    UNION ALL
    SELECT NULL, package, unnest(requested) FROM starts
),

numbered AS MATERIALIZED (
    SELECT feature, (1 + row_number() OVER (ORDER BY feature))::INTEGER AS request
    FROM (SELECT DISTINCT feature FROM askees)
),

requests AS MATERIALIZED (
    SELECT DISTINCT package, feature, request FROM askees JOIN numbered USING (feature)
    UNION ALL
    SELECT package, 'default', 1 FROM query_table(packages)
),

own_optionals AS (
    SELECT package, alias FROM own WHERE optional
),

turned_on AS MATERIALIZED (
    SELECT closure.*, requests.request
    FROM internal.feature_closure('requests', 'own_tables', 'own_optionals') AS closure
    JOIN requests ON requests.package = closure.package AND requests.feature = closure.wanted_feature
),

entrances AS (
    SELECT DISTINCT * FROM (
        SELECT target AS package, default_features::INTEGER AS request FROM own
        UNION ALL
        SELECT package, request
        FROM (SELECT DISTINCT requirement, default_features::INTEGER AS request FROM own)
        JOIN query_table(fallbacks) USING (requirement)
        UNION ALL
        SELECT package, defaults::INTEGER FROM starts
    )
),

-- Unlike a build, a lockfile takes in the `a` of `a?/b`.
activated AS MATERIALIZED (
    SELECT own.*, request FROM own JOIN entrances USING (package) WHERE NOT optional
    UNION ALL
    SELECT own.*, request
    FROM own
    JOIN (SELECT DISTINCT package, request, alias FROM turned_on) USING (package, alias)
    WHERE optional
),

feature_steps AS MATERIALIZED (
    SELECT internal.node(package, asking.request) AS node, requirement, target, numbered.request, live_count
    FROM (
        SELECT package, request, requirement, target, live_count, unnest(features) AS feature FROM activated
        UNION
        SELECT package, request, requirement, target, live_count, enabled_feature
        FROM turned_on
        JOIN own USING (package, alias)
        WHERE kind = 'dependency_feature'
    ) AS asking
    JOIN numbered USING (feature)
    WHERE target IS NOT NULL
),

faults AS MATERIALIZED (
    SELECT package, request, 'has no feature `' || feature || '`' AS problem
    FROM requests
    ANTI JOIN turned_on USING (package, request)
    WHERE request > 1
    UNION ALL
    SELECT package, request, 'has a feature `' || feature || '` that enables itself'
    FROM turned_on
    WHERE kind = 'feature' AND enabled_feature = feature
),

-- Most features, such as `std`, are passed down from crate to crate and never add a package. Those need no walking.
askee_nodes AS MATERIALIZED (
    SELECT requirement, request, internal.node(package, request) AS node FROM askees JOIN numbered USING (feature)
),

consequential(requirement, request) AS (
    SELECT requirement, request
    FROM askee_nodes
    WHERE node IN (
        SELECT internal.node(package, request) FROM activated WHERE request > 1
        UNION ALL
        SELECT internal.node(package, request) FROM faults
    )
    UNION
    SELECT askee_nodes.requirement, askee_nodes.request
    FROM consequential
    JOIN feature_steps USING (requirement, request)
    JOIN askee_nodes USING (node)
)

SELECT
    internal.node(package, request) AS node,
    requirement,
    target,
    default_features::INTEGER AS request,
    live_count,
    'needs ' || dependency || ' ' || req || ', and ' || problem AS problem,
    CASE WHEN problem IS NOT NULL THEN dependency END AS dependency
FROM activated
UNION ALL
SELECT node, requirement, target, request, live_count, NULL, NULL
FROM feature_steps
SEMI JOIN consequential USING (requirement, request)
UNION ALL
SELECT internal.node(package, request), NULL, NULL, NULL, NULL, problem, NULL FROM faults
UNION ALL
SELECT -package, NULL, package, defaults::INTEGER, 1, NULL, NULL FROM starts
UNION ALL
SELECT -package, NULL, package, request, 1, NULL, NULL
FROM (SELECT package, unnest(requested) AS feature FROM starts)
JOIN numbered USING (feature);
