-- Rows of `crate` and `version`: the default versions that resolve today, and could not if this release were yanked.
CREATE MACRO yank_impact(name, vers) AS TABLE
WITH
the_yanked AS MATERIALIZED (FROM internal.request(name, vers, [], true, NULL)),

the_lost AS MATERIALIZED (
    SELECT rank, 0::UBIGINT AS cause
    FROM internal.wanted_releases
    JOIN the_yanked USING (crate, version)
    UNION ALL
    FROM internal.dead_releases
),

starved_now AS (
    SELECT requirement
    FROM internal.matches
    JOIN internal.starve('the_lost') USING (rank)
    JOIN internal.supply USING (requirement)
    WHERE usable
    GROUP BY requirement
    HAVING count(*) = min(candidate_count)
)

SELECT crate, version
FROM resolutions
WHERE status <> 'unresolvable' AND crate IN (
    SELECT crate
    FROM (SELECT crate, unnest(unavoidable) AS requirement FROM internal.resolution_notes)
    SEMI JOIN starved_now USING (requirement)
)
ORDER BY crate;
