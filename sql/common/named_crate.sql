-- One row for the crate that a question names, or an error. With `or_dependency`, a crate that the index lacks is
-- accepted if some release depends on it: a partial index can still tell who its dependents are.
CREATE MACRO internal.named_crate(name, or_dependency := false) AS TABLE
WITH given AS (
    SELECT name::VARCHAR AS given_name, or_dependency AS arg_or_dependency
)

-- The check yields the name. As a filter, the optimizer would drop it for a name outside the files' statistics.
SELECT CASE
    WHEN given_name IN (SELECT crate FROM crates) THEN given_name
    WHEN arg_or_dependency AND given_name IN (SELECT dependency FROM requirements) THEN given_name
    ELSE internal.no_such_crate(given_name, (
        SELECT min(crate) FROM crates WHERE replace(lower(crate), '_', '-') = replace(lower(given_name), '_', '-')
    ))
END AS arg_name
FROM given;
