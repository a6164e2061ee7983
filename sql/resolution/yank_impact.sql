-- Rows of `crate` and `version`: the default versions that resolve today, and could not if this release were yanked.
-- `cratehouse sql` and `cratehouse.connect` solve each lockfile that holds it again. Plain DuckDB lists only those that
-- would have a requirement with no usable candidate left, and misses conflicts and other crates' optional dependencies.
CREATE MACRO yank_impact(name, vers) AS TABLE
WITH RECURSIVE
the_yanked AS MATERIALIZED (SELECT crate, version FROM internal.request(name, vers, [], true, NULL)),

holders AS MATERIALIZED (
    SELECT root AS crate, root_version AS version
    FROM lockfiles
    JOIN the_yanked USING (crate, version)
    WHERE depth > 0 AND root IN (SELECT crate FROM resolutions WHERE status <> 'unresolvable')
),

-- What a holder's own default features ask for.
own_needs AS MATERIALIZED (
    SELECT crate, version, unnest(internal.edges_in(edges), recursive := true)
    FROM (FROM internal.locked_edges WHERE root = crate AND root_version = version)
    SEMI JOIN holders USING (crate, version)
),

-- A release is lost when all candidates for one of its requirements are. Unless that requirement holds `always`, the
-- release is lost only as a root.
lost(crate, version, always) USING KEY (crate, version, always) AS (
    SELECT crate, version, true FROM the_yanked WHERE internal.computed((SELECT count(*) FROM own_needs))
    UNION
    SELECT DISTINCT crate, version, always
    FROM (
        SELECT crate, version, dependency, req, true AS always
        FROM dependencies
        WHERE kind <> 'dev' AND NOT optional AND dependency_registry IS NOT NULL
        UNION ALL
        SELECT crate, version, dependency, req, false FROM own_needs
    )
    JOIN (
        SELECT dependency, req
        FROM (SELECT *, unnest(internal.req_bounds(req)) FROM internal.picks WHERE dependency IN (SELECT crate FROM lost))
        JOIN (FROM versions JOIN recurring.lost AS known USING (crate, version) WHERE always) ON crate = dependency
        WHERE internal.is_candidate(invalid_reason, yanked) AND internal.within(version_key, low, high, prerelease_numbers)
        GROUP BY dependency, req
        HAVING count(*) = min(candidate_count)
    ) USING (dependency, req)
    ANTI JOIN recurring.lost AS known USING (crate, version, always)
)

FROM holders
SEMI JOIN lost USING (crate, version)
ORDER BY crate;
