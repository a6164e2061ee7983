-- A version taken apart into `major`, `minor`, `patch`, `prerelease` and `build`. NULL if it is invalid.
CREATE MACRO internal.version_parts(v) AS list_transform(
    [regexp_extract(
        v::VARCHAR,
        '^(0|[1-9]\d*)\.(0|[1-9]\d*)\.(0|[1-9]\d*)' || internal.suffix_pattern() || '$',
        ['major', 'minor', 'patch', 'prerelease', 'build']
    )],
    -- A number must fit 64 bits. After a failed match all three are empty.
    lambda _found: CASE
        WHEN try_cast(_found.major AS UBIGINT) IS NOT NULL
            AND try_cast(_found.minor AS UBIGINT) IS NOT NULL
            AND try_cast(_found.patch AS UBIGINT) IS NOT NULL
        THEN {
            major: try_cast(_found.major AS UBIGINT),
            minor: try_cast(_found.minor AS UBIGINT),
            patch: try_cast(_found.patch AS UBIGINT),
            prerelease: nullif(_found.prerelease, ''),
            build: nullif(_found.build, '')
        }
    END
)[1];
