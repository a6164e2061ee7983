-- One row with the crate's name as `arg_name`, or an error if the index lacks it. With `or_dependency`, such a crate is
-- accepted if some release depends on it: a partial index can still tell who its dependents are.
CREATE MACRO internal.named_crate(name, or_dependency := false) AS TABLE
WITH given AS (
    SELECT name::VARCHAR AS given_name, or_dependency AS arg_or_dependency
),

-- A join with no row of `given` does not read its table.
sightings AS (
    SELECT count(*) AS sighting_count
    FROM (
        SELECT 1 FROM crates JOIN given ON crate = given_name
        UNION ALL
        SELECT 1 FROM requirements JOIN (FROM given WHERE arg_or_dependency) ON dependency = given_name
    )
),

lookalike AS (
    SELECT min(crate) AS alike
    FROM crates
    JOIN (FROM given, sightings WHERE sighting_count = 0)
        ON replace(lower(crate), '_', '-') = replace(lower(given_name), '_', '-')
)

-- The check yields the name. As a filter, the optimizer would drop it for a name outside the files' statistics.
SELECT CASE WHEN sighting_count > 0 THEN given_name ELSE internal.no_such_crate(given_name, alike) END AS arg_name
FROM given, sightings, lookalike;
