-- One row per record that was not loaded: unreadable input or advisory,
-- and the loser of two differing records of one release.
-- column source: The source, as `build` was given it.
-- column reason: Why the record was not loaded.
-- column raw: The text as it was read. Bytes that are not UTF-8 are spelled `\xff`, and oversized input is cut short.
CREATE TABLE rejects AS
WITH rejected AS (
    SELECT source, path, line, reason, raw FROM internal.unreadable
    UNION ALL
    SELECT source, path, line, reason, raw FROM internal.duplicates
),

named AS (
    SELECT source AS place, path, line, reason, raw, source_name AS source
    FROM rejected
    JOIN internal.sources USING (source)
    UNION ALL
    SELECT DISTINCT NULL, path, line, reason, raw, source FROM internal.unreadable_advisories
)

SELECT path, line, reason, raw, source
FROM named
ORDER BY place NULLS LAST, path, line, raw, source, reason;
