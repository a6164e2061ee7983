-- What a requirement accepts: keys from `low` up to but not including `high`, and among pre-releases only those
-- whose numbers are in `prerelease_numbers`. NULL if the requirement is invalid.
CREATE MACRO internal.req_bounds(req) AS CASE WHEN internal.is_req(req) THEN list_transform(
    [internal.intervals(req)],
    lambda _all: {
        low: list_max(list_transform(_all, lambda _i: _i.low)),
        high: list_min(list_transform(_all, lambda _i: _i.high)),
        prerelease_numbers: list_transform(
            list_filter(
                _all,
                lambda _i: _i.names_prerelease AND len(list_filter(
                    _all, lambda _other: _other.stable_only AND starts_with(_i.numbers, _other.numbers)
                )) = 0
            ),
            lambda _i: _i.numbers
        )
    }
)[1] END;
