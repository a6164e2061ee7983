-- One row: how many advisory files cannot be read and do not tell their crate by their path, and the first of them.
SELECT count(*) AS file_count, min(path) AS first_path
FROM internal.unreadable_advisories
ANTI JOIN advisories USING (advisory)
WHERE crate IS NULL;
