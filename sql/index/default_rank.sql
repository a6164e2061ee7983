-- A text whose greatest value marks the default version: valid, then not yanked, then not a pre-release, then highest.
CREATE MACRO internal.default_rank(invalid_reason, yanked, prerelease, version_key, version) AS concat(
    CASE WHEN invalid_reason IS NULL THEN '1' ELSE '0' END,
    CASE WHEN yanked THEN '0' ELSE '1' END,
    CASE WHEN prerelease IS NULL THEN '1' ELSE '0' END,
    coalesce(version_key, ' ' || version)
);
