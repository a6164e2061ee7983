-- Whether two crates' names begin with the same word, as `serde_json` and `serde_core` do.
CREATE MACRO internal.is_named_alike(first_name, second_name) AS
    regexp_extract(lower(first_name), '^[^-_]*') = regexp_extract(lower(second_name), '^[^-_]*');
