-- Whether Cargo puts a release that declares this `rust_version` behind the others, for a project on `compiler`.
-- It reads the declaration as a caret requirement, which no compiler meets if it is 0.x. False if either is NULL.
CREATE MACRO internal.needs_newer_rust(rust_version, compiler) AS CASE
    WHEN compiler IS NULL THEN false
    WHEN rust_version_key(compiler) IS NULL
        THEN error(concat('`', compiler, '` is not a Rust version. Write it as 1.70 or 1.70.0.'))
    WHEN rust_version IS NULL THEN false
    ELSE (rust_version_key(rust_version) BETWEEN [1, 0, 0] AND rust_version_key(compiler))
        IS NOT true
END;
