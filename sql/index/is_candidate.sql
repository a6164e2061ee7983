-- Whether Cargo may choose a release for a new lockfile: it is valid and not yanked.
CREATE MACRO internal.is_candidate(invalid_reason, yanked) AS invalid_reason IS NULL AND NOT yanked;
