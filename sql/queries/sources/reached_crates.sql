-- The crates that a resolution could ask for, as far as the tables of `create_crawl_graph.sql` tell. It starts from
-- every release and feature of the crates in $roots, and from the default release of every other fetched crate.
WITH RECURSIVE matches AS MATERIALIZED (
    SELECT crate, node, version
    FROM requirements JOIN releases USING (crate)
    WHERE can_pick AND internal.within(version_key, bounds.low, bounds.high, bounds.prerelease_numbers)
),

reached (crate, node, feature) AS (
    (
        SELECT crate, node, feature FROM edges WHERE list_contains($roots, crate)
        UNION
        SELECT crate, arg_max(version, rank), unnest(['', 'default']) FROM releases GROUP BY crate
    )
    UNION
    (
        SELECT to_crate, to_node, to_feature FROM reached JOIN edges USING (crate, node, feature)
        UNION ALL
        SELECT crate, version, feature FROM reached JOIN matches USING (crate, node)
    )
)

SELECT DISTINCT crate FROM reached
