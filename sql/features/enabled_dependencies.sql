-- Rows of `alias`, `dependency` and `req`: the dependencies that a build of a release uses, on any target.
-- Dev-dependencies are left out. `vers := NULL` means the default version.
CREATE MACRO enabled_dependencies(name, vers, with_features := [], with_defaults := true) AS TABLE
SELECT alias, dependency, req
FROM internal.activation(name, vers, with_features, with_defaults)
WHERE alias IS NOT NULL
ORDER BY alias, dependency, req;
