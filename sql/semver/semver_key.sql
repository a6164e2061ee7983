-- A text that sorts as Cargo sorts versions, with build metadata breaking ties. NULL if `v` is invalid.
-- Compare keys with each other only; their spelling is not part of the interface.
CREATE MACRO semver_key(v) AS list_transform(
    [internal.version_parts(v)],
    -- In ASCII `+` < `,` < `-` < `~`: so a pre-release precedes its release, and build metadata weighs least.
    lambda _v: internal.number_key(_v.major) || internal.number_key(_v.minor) || internal.number_key(_v.patch)
        || coalesce('-' || internal.identifiers_key(_v.prerelease), '~')
        || coalesce('+' || internal.identifiers_key(_v.build), '')
)[1];
