-- Whose declared Rust version would be too old if the crate's newest range came to need `rust_version`: one row per other
-- crate whose lockfile holds that range, and whose default version declares a lower one. Crates that declare none are
-- not counted.
-- Columns: `crate, version, rust_version, locked_version, depth, dependent_count`, the most depended-on first.
CREATE MACRO rust_version_impact(name, rust_version) AS TABLE
WITH given AS (
    SELECT rust_version::VARCHAR AS arg_rust_version
),

args AS MATERIALIZED (
    SELECT
        arg_name,
        newest_range,
        CASE WHEN rust_version_key(arg_rust_version) IS NULL
            THEN error(concat('`', arg_rust_version, '` is not a Rust version. Write it like 1.70 or 1.70.1.'))
            ELSE rust_version_key(arg_rust_version)
        END AS raised_key
    FROM internal.newest_range(name), given
),

releases AS (
    SELECT crate, version
    FROM versions
    JOIN args ON crate = arg_name AND compatible_range(major, minor, patch) = newest_range
),

holders AS (
    SELECT root AS crate, root_version AS version, version AS locked_version, depth
    FROM (FROM lockfiles WHERE crate = (SELECT arg_name FROM args))
    JOIN releases USING (crate, version)
    WHERE root <> crate
),

declaring AS MATERIALIZED (
    SELECT crate, version, versions.rust_version AS declared_version, locked_version, depth
    FROM versions
    JOIN holders USING (crate, version)
    WHERE versions.rust_version IS NOT NULL
),

too_old AS (
    SELECT declared_version
    FROM (SELECT DISTINCT declared_version FROM declaring)
    JOIN args ON rust_version_key(declared_version) < raised_key
)

SELECT crate, version, declared_version AS rust_version, locked_version, depth, dependent_count
FROM declaring
JOIN too_old USING (declared_version)
JOIN crates USING (crate)
-- This adds no row. It keeps the check of the arguments where no lockfile holds the crate.
UNION ALL BY NAME
SELECT arg_name AS crate FROM args WHERE raised_key IS NULL
ORDER BY dependent_count DESC, crate;
