-- The comparators of a requirement, taken apart. One that is not valid has an empty `major`.
CREATE MACRO internal.comparators(req) AS list_transform(
    -- A lone wildcard accepts what `>=0` does. Beside other comparators it is an error.
    string_split(regexp_replace(req::VARCHAR, '^ *[*xX] *$', '>=0'), ','),
    lambda _text: regexp_extract(
        _text,
        '^ *(>=|<=|[=><~^]|) *(0|[1-9]\d*)'
            || '(?:\.(0|[1-9]\d*)(?:\.(0|[1-9]\d*)' || internal.suffix_pattern()
            || '|(\.[*xX]))?|((?:\.[*xX]){1,2}))? *$',
        ['op', 'major', 'minor', 'patch', 'prerelease', 'build', 'any_patch', 'any_minor']
    )
);
