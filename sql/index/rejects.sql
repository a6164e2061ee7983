-- One row per record that was not loaded: unreadable input, and the loser of two differing records of one release.
-- column source: The source, as `build` was given it.
-- column reason: Why the record was not loaded.
-- column raw: The text as it was read. Bytes that are not UTF-8 are spelled `\xff`, and oversized input is cut short.
CREATE TABLE rejects AS
WITH rejected AS (
    SELECT source, path, line, reason, raw FROM internal.unreadable
    UNION ALL
    SELECT source, path, line, reason, raw FROM internal.duplicates
)

SELECT rejected.path, rejected.line, rejected.reason, rejected.raw, sources.source_name AS source
FROM rejected
JOIN internal.sources USING (source)
ORDER BY rejected.source, rejected.path, rejected.line, rejected.raw;
