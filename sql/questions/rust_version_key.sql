-- A `rust_version` as its three numbers, so that 1.9 sorts before 1.70 and 1.70 equals 1.70.0. NULL if it is not one.
CREATE MACRO internal.rust_version_key(rust_version) AS try_cast(
    string_split(nullif(regexp_extract(rust_version, '^\s*(\d{1,9}(?:\.\d{1,9}){0,2})\s*$', 1), '') || '.0.0', '.')[:3]
    AS INTEGER[]
);
