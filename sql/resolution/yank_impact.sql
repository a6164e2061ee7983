-- Rows of `crate` and `version`: the default versions that resolve today, and could not if this release were yanked.
CREATE MACRO yank_impact(name, vers) AS TABLE
WITH
the_yanked AS MATERIALIZED (
    SELECT hash(crate, version) AS release, 0 AS cause FROM internal.request(name, vers, [], true, NULL)
),

live_choices AS MATERIALIZED (
    SELECT requirement, release, live_count AS choice_count
    FROM (
        SELECT requirement, unnest(candidates) AS release, live_count
        FROM internal.matches
        JOIN (SELECT requirement, live_count FROM internal.picks) USING (requirement)
    )
    ANTI JOIN internal.dead_releases USING (release)
),

starved_now AS (
    SELECT requirement
    FROM live_choices
    JOIN internal.starve('the_yanked', 'live_choices') USING (release)
    GROUP BY requirement
    HAVING count(*) = min(choice_count)
)

SELECT crate, version
FROM resolutions
WHERE status <> 'unresolvable' AND crate IN (
    SELECT crate
    FROM (SELECT crate, unnest(unavoidable) AS requirement FROM internal.resolution_notes)
    SEMI JOIN starved_now USING (requirement)
)
ORDER BY crate;
