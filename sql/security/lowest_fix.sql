-- Aggregates an advisory's safe releases to the lowest one above `affected_key`. A pre-release counts only for an
-- affected pre-release without a stable fix: `>= 0.8.6, < 0.9.0` holds 0.9.0-alpha, which seldom has the patch.
CREATE MACRO internal.lowest_fix(affected_key, safe_version, safe_key) AS
    -- Only a stable version's key holds a `~`.
    arg_min(safe_version, (NOT contains(safe_key, '~'), safe_key))
    FILTER (safe_key > affected_key AND (contains(safe_key, '~') OR NOT contains(affected_key, '~')));
