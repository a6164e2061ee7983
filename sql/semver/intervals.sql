-- Each comparator of a valid requirement as an interval of version keys, from `low` up to but not including `high`.
-- `numbers` is the key of the numbers it gives. With `stable_only`, no pre-release under those numbers satisfies it.
CREATE MACRO internal.intervals(req) AS list_transform(
    list_transform(
        list_transform(
            internal.comparators(req),
            lambda _c: {
                op: CASE
                    WHEN _c.op <> '' THEN _c.op
                    WHEN concat(_c.any_patch, _c.any_minor) <> '' THEN '='
                    ELSE '^'
                END,
                major: internal.number_key(_c.major),
                minor: internal.number_key(nullif(_c.minor, '')),
                patch: internal.number_key(nullif(_c.patch, '')),
                prerelease: '-' || internal.identifiers_key(nullif(_c.prerelease, ''))
            }
        ),
        -- `least` and `beyond` enclose the versions that the comparator names. Bounds are made by appending a
        -- character, never by adding one: numbers reach the 64-bit maximum.
        lambda _k: {
            op: _k.op,
            numbers: concat(_k.major, _k.minor, _k.patch),
            names_prerelease: _k.prerelease IS NOT NULL,
            stable_only: _k.patch IS NULL AND _k.op IN ('=', '>=', '<=', '~'),
            least: concat(_k.major, _k.minor, _k.patch || coalesce(_k.prerelease, '~')),
            beyond: concat(_k.major, _k.minor, coalesce(_k.patch || coalesce(_k.prerelease, '~') || ',', '~~')),
            beyond_tilde: concat(_k.major, _k.minor, '~~'),
            beyond_caret: concat(
                _k.major,
                CASE WHEN _k.major = 'A0' THEN _k.minor END,
                CASE WHEN _k.major = 'A0' AND _k.minor = 'A0' THEN _k.patch END,
                '~~'
            )
        }
    ),
    lambda _b: {
        low: CASE WHEN _b.op IN ('<', '<=') THEN '' WHEN _b.op = '>' THEN _b.beyond ELSE _b.least END,
        high: CASE
            WHEN _b.op IN ('>', '>=') THEN '~'
            WHEN _b.op = '<' THEN _b.least
            WHEN _b.op = '~' THEN _b.beyond_tilde
            WHEN _b.op = '^' THEN _b.beyond_caret
            ELSE _b.beyond
        END,
        numbers: _b.numbers,
        names_prerelease: _b.names_prerelease,
        stable_only: _b.stable_only
    }
);
