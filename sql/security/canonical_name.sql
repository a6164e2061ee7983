-- A crate's name as crates.io compares it: in lower case, with `-` for `_`, and without the `REGISTRY/` of a namesake.
CREATE MACRO internal.canonical_name(crate) AS replace(lower(internal.plain_name(crate)), '_', '-');
