-- The error for an `as_of` that meets a release of this crate with no publish time.
CREATE MACRO internal.undated(crate_name) AS error(concat(
    'as_of needs publish times, and this index has none for `', crate_name, '`. Build with --dump to add them.'
));
