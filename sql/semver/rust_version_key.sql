-- A key that sorts `rust_version` values, so that 1.9 comes before 1.70, and 1.70 equals 1.70.0. It is the list of the
-- three numbers. NULL if Cargo would refuse `text`.
CREATE MACRO rust_version_key(text) AS list_transform(
    [try_cast(string_split(trim(text::VARCHAR, ' ') || '.0.0', '.')[:3] AS UBIGINT[])],
    -- A number that does not fit 64 bits is NULL after the cast.
    lambda _numbers: CASE
        WHEN regexp_full_match(text::VARCHAR, ' *(0|[1-9]\d*)(\.(0|[1-9]\d*)){0,2} *') AND list_count(_numbers) = 3
        THEN _numbers
    END
)[1];
