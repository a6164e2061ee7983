-- Who could come to depend on the crate: one row per crate that reaches it through declared dependencies of the given
-- `kinds`, optional ones included, in default versions or with `any_release` in any. It follows names and ignores
-- requirements. A dev-dependency is not inherited, so it can only start a path. Columns: `crate, depth, path`.
CREATE MACRO potential_dependents(name, kinds := ['normal', 'build'], any_release := false) AS TABLE
WITH RECURSIVE options AS (
    SELECT kinds::VARCHAR[] AS arg_kinds, any_release AS arg_any_release
),

args AS MATERIALIZED (
    SELECT arg_name, arg_any_release, internal.kind_bits(arg_kinds) AS arg_bits
    FROM internal.named_crate(name, or_dependency := true), options
),

edges AS MATERIALIZED (
    SELECT crate, dependency, bit_or(bits) <> internal.kind_bit('dev') AS inherited
    FROM (
        SELECT crate, dependency, arg_bits & CASE WHEN arg_any_release THEN kind_bits ELSE default_kind_bits END AS bits
        FROM internal.uses, args
        WHERE crate <> arg_name
    )
    WHERE bits <> 0
    GROUP BY crate, dependency
),

-- Breadth first. Each round repeats the crates seen so far, because `USING KEY` differs between DuckDB's releases.
rounds AS (
    SELECT arg_name AS crate, [arg_name] AS path, true AS is_new FROM args
    UNION ALL
    SELECT crate, CASE WHEN bool_and(is_new) THEN min(path) END, bool_and(is_new)
    FROM (
        SELECT crate, NULL AS path, false AS is_new FROM rounds WHERE (SELECT bool_or(is_new) FROM rounds)
        UNION ALL
        SELECT edges.crate, list_prepend(edges.crate, rounds.path), true
        FROM rounds
        JOIN edges ON edges.dependency = rounds.crate
        WHERE rounds.is_new AND edges.inherited
    )
    GROUP BY crate
),

reached AS MATERIALIZED (
    SELECT crate, path FROM rounds WHERE is_new
),

paths AS (
    SELECT crate, path FROM reached WHERE len(path) > 1
    UNION ALL
    SELECT edges.crate, list_prepend(edges.crate, reached.path)
    FROM reached
    JOIN edges ON edges.dependency = reached.crate
    WHERE NOT edges.inherited
)

SELECT crate, min(len(path))::INTEGER - 1 AS depth, arg_min(path, (len(path), path)) AS path
FROM paths
GROUP BY crate;
