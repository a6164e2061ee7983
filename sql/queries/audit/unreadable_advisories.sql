-- One row per advisory whose file cannot be read and whose crate is known, under that crate's canonical name.
-- `has_copy` says that `advisories` holds it all the same: its last good copy, or another database's.
SELECT
    internal.canonical_name(file.crate) AS canonical_name,
    file.advisory,
    min(path) AS path,
    arg_min(reason, path) AS reason,
    count(copy.advisory) > 0 AS has_copy
FROM internal.unreadable_advisories AS file
LEFT JOIN advisories AS copy
    ON copy.advisory = file.advisory AND internal.canonical_name(copy.crate) = internal.canonical_name(file.crate)
WHERE file.crate IS NOT NULL
GROUP BY ALL
