-- The releases to load into the solver, by crate and then in version order. `chosen` holds rows of `versions`.
-- `given` names the crates, each with the `only_version` to load, or NULL for all of them.
SELECT
    crate, version, version_key, links, rust_version, invalid_reason,
    CASE WHEN prerelease IS NOT NULL THEN split_part(version_key, '-', 1) END AS prerelease,
    -- Reading the columns `major`, `minor` and `patch` would add two thirds to the time.
    CASE WHEN version_key IS NOT NULL THEN compatible_range(
        split_part(version, '.', 1)::UBIGINT, split_part(version, '.', 2)::UBIGINT, regexp_extract(version, '0\.0\.(\d+)', 1)
    ) END AS compatible_range,
    yanked::INTEGER * $yanked + (invalid_reason IS NOT NULL)::INTEGER * $invalid AS flags,
    coalesce(epoch_us(published_at), $undated) AS published
FROM chosen
JOIN given USING (crate)
WHERE only_version IS NULL OR version = only_version
ORDER BY crate, version_key NULLS FIRST, version
