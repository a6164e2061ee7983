-- A text whose greatest value marks the default version: valid, then not yanked, then not a pre-release, then highest.
CREATE MACRO internal.default_rank(invalid_reason, yanked, prerelease, version_key, version) AS concat(
    if(invalid_reason IS NULL, '1', '0'),
    if(yanked, '0', '1'),
    if(prerelease IS NULL, '1', '0'),
    coalesce(version_key, ' ' || version)
);
