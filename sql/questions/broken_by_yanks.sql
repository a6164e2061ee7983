-- One row per crate whose default version no longer resolves because a release that it needs is yanked.
-- column yanked: Whether the broken release is itself yanked.
-- column reason: The requirement that only yanked releases satisfy.
-- column dependent_count: How many other crates depend on the broken one directly, in their default version.
CREATE VIEW broken_by_yanks AS
SELECT crate, version, yanked, reason, dependent_count
FROM resolutions
JOIN versions USING (crate, version)
JOIN crates USING (crate)
WHERE reason_code = 'yanked';
