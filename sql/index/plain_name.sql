-- A crate's name in its own registry: `crate` without the `REGISTRY/` that tells it from a namesake.
CREATE MACRO internal.plain_name(crate, registry) AS
    CASE WHEN starts_with(crate, registry || '/') THEN crate[length(registry) + 2:] ELSE crate END;
