-- A crate's name in its own registry: `crate` without the `REGISTRY/` that tells it from a namesake in another.
-- Without `registry`, that is what follows the last slash. With it, a slash in an invalid name is kept.
CREATE MACRO internal.plain_name(crate, registry := NULL) AS CASE
    WHEN registry IS NULL THEN regexp_extract(crate, '[^/]*$')
    WHEN starts_with(crate, registry || '/') THEN crate[length(registry) + 2:]
    ELSE crate
END;
