-- Whether the version `v` satisfies the requirement `req`, as Cargo decides it. NULL if either is invalid.
CREATE MACRO semver_matches(req, v) AS list_transform(
    [{bounds: internal.req_bounds(req), key: semver_key(v)}],
    lambda _pair: CASE
        WHEN _pair.bounds IS NOT NULL AND _pair.key IS NOT NULL
        THEN internal.within(_pair.key, _pair.bounds.low, _pair.bounds.high, _pair.bounds.prerelease_numbers)
    END
)[1];
