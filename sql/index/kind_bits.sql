-- A macro's list of dependency kinds as the sum of their `kind_bit`. An unknown kind is an error.
CREATE MACRO internal.kind_bits(kinds) AS list_bit_or(list_transform(kinds::VARCHAR[], lambda _kind: CASE
    WHEN _kind IN ('normal', 'build', 'dev') THEN internal.kind_bit(_kind)
    ELSE error(concat('There is no kind `', _kind, '`. The kinds are normal, build and dev.'))
END));
