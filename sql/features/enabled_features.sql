-- Rows of `feature`: the features of a release that a request turns on in a build, implicit ones included.
-- `vers := NULL` means the default version.
CREATE MACRO enabled_features(name, vers, with_features := [], with_defaults := true) AS TABLE
SELECT feature
FROM internal.activation(name, vers, with_features, with_defaults)
WHERE feature IS NOT NULL
ORDER BY feature;
