-- Which version of the crate each direct dependent is on: one row per default version and requirement. Columns: `crate,
-- version, req, kinds, best_version, version_range, behind`. `version_range` is the compatible range of Cargo's pick,
-- or of the highest match if all are yanked. `behind` says that it is older than the default version's range.
CREATE MACRO dependent_versions(name) AS TABLE
WITH args AS MATERIALIZED (
    FROM internal.named_crate(name, or_dependency := true)
),

releases AS MATERIALIZED (
    SELECT version, version_key, default_version, compatible_range(major, minor, patch) AS version_range
    FROM versions
    JOIN args ON crate = arg_name
    JOIN crates USING (crate)
),

declared AS MATERIALIZED (
    SELECT crate, version, dependency, req, bit_or(internal.kind_bit(kind)) AS kind_bits
    FROM internal.default_dependencies
    JOIN args ON dependency = arg_name
    GROUP BY crate, version, dependency, req
),

bounds AS MATERIALIZED (
    SELECT req, best_version, internal.req_bounds(req) AS accepted
    FROM requirements
    JOIN (SELECT DISTINCT dependency, req FROM declared) USING (dependency, req)
),

picks AS (
    SELECT
        req,
        best_version,
        arg_max(releases, (version IS NOT DISTINCT FROM best_version, version_key)) AS pick
    FROM bounds
    JOIN releases ON internal.within(version_key, accepted.low, accepted.high, accepted.prerelease_numbers)
    GROUP BY req, best_version
)

SELECT
    crate,
    version,
    req,
    list_filter(['normal', 'build', 'dev'], lambda _kind: kind_bits & internal.kind_bit(_kind) <> 0) AS kinds,
    best_version,
    pick.version_range AS version_range,
    pick.version_key < (
        SELECT min(version_key) FROM releases GROUP BY version_range HAVING bool_or(version = releases.default_version)
    ) AS behind
FROM declared
LEFT JOIN picks USING (req);
