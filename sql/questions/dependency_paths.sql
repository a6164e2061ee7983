-- How the crate `needed` gets into the lockfile of `name`: one row per locked version, with a shortest path from the
-- root. Columns: `crate, version, depth, path`. There is no row if the lockfile does not hold it.
CREATE MACRO dependency_paths(name, needed) AS TABLE
WITH RECURSIVE args AS MATERIALIZED (
    SELECT owner.arg_name, wanted.arg_name AS arg_needed
    FROM internal.named_crate(name) AS owner, internal.named_crate(needed) AS wanted
),

packages AS MATERIALIZED (
    SELECT crate, version, depth, parent, parent_version, crate = arg_needed AS is_needed
    FROM lockfiles
    JOIN args ON root = arg_name
),

climb AS (
    SELECT crate, version, depth, parent, parent_version, [crate || ' ' || version] AS path
    FROM packages
    WHERE is_needed
    UNION ALL
    SELECT
        climb.crate,
        climb.version,
        climb.depth,
        above.parent,
        above.parent_version,
        list_prepend(above.crate || ' ' || above.version, climb.path)
    FROM climb
    JOIN packages AS above ON above.crate = climb.parent AND above.version = climb.parent_version
)

SELECT crate, version, depth, path
FROM climb
WHERE parent IS NULL
ORDER BY depth, path;
