-- The `position` of each `missing` record that may be among the unreadable lines of a `damaged` file.
-- `records` has the old and the new records. In both, `name` is the crate's name in its own registry.
WITH damaged_crates AS (
    -- A file is also known by its name, because an archive's top folder may be named after its date.
    SELECT source, lower(regexp_extract(path, '[^/]*$')) AS name FROM damaged
    UNION
    SELECT source, lower(name) FROM records SEMI JOIN damaged USING (source, path)
    UNION
    -- An archive that is damaged beyond recognition is a reject under its own path, and not under its members'.
    SELECT source, lower(name)
    FROM missing
    JOIN damaged USING (source)
    WHERE starts_with(missing.path, damaged.path || '/')
)

SELECT position
FROM missing
WHERE (source, lower(name)) IN (SELECT (source, name) FROM damaged_crates)
ORDER BY position
