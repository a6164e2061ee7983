-- What an upgrade of the crate brings: one row per built package that it adds, removes or moves, the crate itself
-- included. Columns: `crate, change, old_version, new_version, advisories_closed, advisories_opened`. `change` is
-- `added`, `removed` or `moved`. A move pairs versions of one compatible range first, and then the one old and one new
-- version of a crate that are left. The two lists have the advisories that affect only the row's old version, and only
-- its new one. They are NULL if no advisories are loaded. Both releases are resolved against today's index, as by
-- `resolve`, so a version of NULL means the default version. A release without an `exact` lockfile is an error. In plain
-- DuckDB that includes one for which Cargo would have to choose again, and `target` is an error there too.
CREATE MACRO upgrade_diff(name, from_version, to_version, with_features := [], target := NULL) AS TABLE
WITH both_lockfiles AS MATERIALIZED (
    SELECT 0 AS call, false AS is_new, * FROM resolve(name, from_version, with_features := with_features, target := target)
    UNION ALL
    SELECT 0, true, * FROM resolve(name, to_version, with_features := with_features, target := target)
)

SELECT crate, change, old_version, new_version, advisories_closed, advisories_opened
FROM internal.package_changes('both_lockfiles');
