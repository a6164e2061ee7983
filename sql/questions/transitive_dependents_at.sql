-- Whose lockfile held the crate at a time: one row per other crate whose default version then had it in its lockfile
-- then. Columns: `crate, version, locked_versions, depth, status`. Today's yanks apply. As in `transitive_dependents`,
-- an `unresolvable` crate counts if the part that resolves holds it. Each row is a `resolve`, so ask in `cratehouse sql`
-- or `cratehouse.connect`: plain DuckDB is `approximate` more often, and too slow for a widely used crate.
CREATE MACRO transitive_dependents_at(name, as_of) AS TABLE
WITH
the_roots AS MATERIALIZED (SELECT *, NULL::VARCHAR AS compiler FROM internal.possible_dependents_at(name, as_of)),
the_picks AS MATERIALIZED (FROM internal.picks_at(as_of))

SELECT
    root AS crate,
    the_roots.version,
    list_transform(list_sort(list([version_key, locked.version])), lambda _pair: _pair[2]) AS locked_versions,
    min(depth) AS depth,
    status
FROM internal.walk('the_roots', 'the_picks', false) AS locked
JOIN the_roots ON the_roots.crate = root AND locked.crate = wanted
GROUP BY root, the_roots.version, status
HAVING CASE WHEN count(published_at) < count(*) THEN internal.no_publish_times('`' || min(wanted) || '`') ELSE true END
ORDER BY root;
