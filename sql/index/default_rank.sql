-- A sort key for a crate's releases, in which the default version is the greatest. A valid release is preferred, then one
-- that is not yanked, then a stable one, and then the highest.
CREATE MACRO internal.default_rank(invalid_reason, yanked, prerelease, version_key, version) AS concat(
    CASE WHEN invalid_reason IS NULL THEN '1' ELSE '0' END,
    CASE WHEN yanked THEN '0' ELSE '1' END,
    CASE WHEN prerelease IS NULL THEN '1' ELSE '0' END,
    coalesce(version_key, ' ' || version)
);
