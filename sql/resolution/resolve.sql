-- The lockfile that Cargo writes for a release: rows of `crate`, `version`, `depth`, `status`, `reason`, `reason_code`,
-- `features`, `dependencies` as a sorted list of `name version`, and `is_built`: whether a build for some target compiles
-- the package or, with `target`, a build on and for that one. `vers := NULL` means the default version.
-- `as_of` hides the releases published after that time, and today's yanks still apply: a crate with no release by then
-- gives no rows. `for_rust` prefers releases that this Rust version can build. An unknown crate, version or feature is
-- an error. `cratehouse sql` and `cratehouse.connect` search as Cargo does. Plain DuckDB gives the stored lockfile if
-- there is one, and otherwise an answer that is `approximate` wherever Cargo would have to choose again. There
-- `target` is an error.
CREATE MACRO resolve(
    name, vers := NULL, with_features := [], with_defaults := true, as_of := NULL, for_rust := NULL, target := NULL
) AS TABLE
WITH
the_options AS MATERIALIZED (
    SELECT CASE
        WHEN target::VARCHAR IS NULL THEN for_rust::VARCHAR
        ELSE error('Plain DuckDB cannot tell what one `target` builds. Ask in `cratehouse sql` or `cratehouse.connect`.')
    END AS compiler
),

the_request AS MATERIALIZED (FROM internal.request(name, vers, with_features, with_defaults, as_of)),

the_root AS MATERIALIZED (
    SELECT
        the_request.*,
        compiler,
        len(requested) = 0 AND defaults AND cutoff IS NULL AND compiler IS NULL AND version = default_version AS is_stored
    FROM crates
    JOIN the_request USING (crate)
    CROSS JOIN the_options
),

-- An aggregate tells the planner that this is one row, so that only one part of each table is read.
stored_root AS MATERIALIZED (SELECT min(crate) AS root FROM the_root WHERE is_stored),

-- Given a LEFT JOIN of these two tables, the planner would join all of them first.
stored_packages AS (
    SELECT
        crate, version, any_value(depth) AS depth, any_value(features) AS features, any_value(edges) AS edges,
        any_value(is_built) AS is_built
    FROM (
        FROM lockfiles JOIN stored_root USING (root)
        UNION ALL BY NAME
        FROM internal.locked_edges JOIN stored_root USING (root)
    )
    GROUP BY crate, version
),

stored AS (
    SELECT
        crate, version, depth, status, reason, reason_code, features,
        list_sort(list_distinct(list_transform(
            coalesce(internal.edges_in(edges), []), lambda _edge: _edge.dependency || ' ' || _edge.dependency_version
        ))) AS dependencies,
        is_built
    FROM stored_packages, (SELECT status, reason, reason_code FROM resolutions JOIN stored_root ON crate = root)
),

walked_root AS MATERIALIZED (FROM the_root WHERE NOT is_stored),
the_picks AS MATERIALIZED (FROM internal.picks_at(as_of)),

walked AS (
    SELECT crate, version, depth, status, reason, reason_code, features, dependencies, is_built
    FROM internal.walk('walked_root', 'the_picks', true)
    CROSS JOIN (SELECT cutoff FROM the_root)
    WHERE CASE
        WHEN cutoff IS NOT NULL AND published_at IS NULL THEN internal.no_publish_times('`' || crate || '`')
        ELSE true
    END
)

FROM (FROM stored UNION ALL FROM walked)
ORDER BY depth, crate, semver_key(version);
