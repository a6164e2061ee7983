-- The range of versions that Cargo treats as compatible with a version's numbers, such as `1`, `0.4` or `0.0.3`.
CREATE MACRO compatible_range(major, minor, patch) AS CASE
    WHEN major > 0 THEN major::VARCHAR
    WHEN minor > 0 THEN '0.' || minor
    ELSE '0.0.' || patch
END;
