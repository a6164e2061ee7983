-- The crates that any release of the crates in `given` has a normal or a build-dependency on.
SELECT DISTINCT dependency
FROM internal.uses
SEMI JOIN given USING (crate)
WHERE kind_bits <> internal.kind_bit('dev')
