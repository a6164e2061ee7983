-- Whether Cargo accepts a requirement: at most 32 valid comparators, whose numbers fit 64 bits.
CREATE MACRO internal.is_req(req) AS list_bool_and(
    list_transform(
        internal.comparators(req),
        lambda _c, _position: _position <= 32
            AND try_cast(_c.major AS UBIGINT) IS NOT NULL
            AND (coalesce(_c.minor, '') = '' OR try_cast(_c.minor AS UBIGINT) IS NOT NULL)
            AND (coalesce(_c.patch, '') = '' OR try_cast(_c.patch AS UBIGINT) IS NOT NULL)
    )
);
