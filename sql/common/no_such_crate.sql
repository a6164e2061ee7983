-- Raises the error that the index lacks the crate `given`. `alike` is a crate that may have been meant, or NULL.
CREATE MACRO internal.no_such_crate(given, alike) AS error(concat(
    'The index has no crate named ', coalesce('`' || given || '`', 'NULL'), '.', ' Did you mean `' || alike || '`?'
));
