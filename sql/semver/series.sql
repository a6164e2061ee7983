-- The start of a version key or a bound that names its major version, or its minor one below 1.0.
-- NULL if it names neither.
CREATE MACRO internal.series(key) AS nullif(regexp_extract(key, '^(?:A0[A-T]\d+|[A-T][1-9]\d*)'), '');
