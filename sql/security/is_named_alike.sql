-- Whether two crates' names begin with the same word, as `serde_json` and `serde_core` do.
CREATE MACRO internal.is_named_alike(one, other) AS
    regexp_extract(lower(one), '^[^-_]*') = regexp_extract(lower(other), '^[^-_]*');
