-- Whether a version key lies within the bounds that `req_bounds` gives.
CREATE MACRO internal.within(version_key, low, high, prerelease_numbers) AS
    version_key >= low
    AND version_key < high
    -- Only a stable version's key holds a `~`.
    AND (contains(version_key, '~') OR list_contains(prerelease_numbers, split_part(version_key, '-', 1)));
