-- Rows of `crate` and `version`: the default versions that resolve today, and could not if this release were yanked.
CREATE MACRO yank_impact(name, vers) AS TABLE
WITH
the_yanked AS MATERIALIZED (FROM internal.request(name, vers, [], true, NULL)),

-- DuckDB hashes a copy in memory once for all rounds, which halves the time. The build cannot afford the memory.
the_matches AS MATERIALIZED (SELECT requirement, rank, usable FROM internal.matches),
the_supply AS MATERIALIZED (SELECT requirement, candidate_count FROM internal.supply),
the_needs AS MATERIALIZED (FROM internal.firm_needs),

the_lost AS MATERIALIZED (
    SELECT rank, 0::UBIGINT AS cause
    FROM internal.wanted_releases
    JOIN the_yanked USING (crate, version)
    WHERE internal.computed((SELECT count(*) FROM the_needs))
    UNION ALL
    FROM internal.dead_releases
),

starved_now AS (
    SELECT requirement
    FROM the_matches
    JOIN internal.starve('the_lost', 'the_matches', 'the_supply', 'the_needs') USING (rank)
    JOIN the_supply USING (requirement)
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
