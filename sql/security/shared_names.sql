-- One row per name that stands in several registries. If a public namesake of a private crate has a higher version, a
-- manifest that forgets its `registry` key gets the wrong crate: the opening for dependency confusion.
-- column name: The name that the crates share.
-- column registries: The registries that have a crate of this name, in the order in which the build names them.
-- column crates: The crate of each of those registries, as every table spells it.
-- column highest_versions: The highest version in each of those registries, yanked or not.
CREATE VIEW shared_names AS
WITH namesakes AS (
    SELECT DISTINCT internal.plain_name(crate, registry) AS shared FROM crates WHERE shared <> crate
),

highest AS (
    SELECT shared, registry, crate, arg_max(version, coalesce(version_key, '')) AS version, min(source) AS place
    FROM (SELECT *, internal.plain_name(crate, registry) AS shared FROM versions)
    SEMI JOIN namesakes USING (shared)
    JOIN internal.sources USING (registry)
    GROUP BY shared, registry, crate
)

SELECT
    shared AS name,
    list(registry ORDER BY place) AS registries,
    list(crate ORDER BY place) AS crates,
    list(version ORDER BY place) AS highest_versions
FROM highest
GROUP BY shared
ORDER BY shared;
