-- The prefix of a version key, or of a bound, that holds its major version, and below 1.0 also its minor version.
-- NULL if it has no such prefix.
CREATE MACRO internal.series(key) AS nullif(regexp_extract(key, '^(?:A0[A-T]\d+|[A-T][1-9]\d*)'), '');
