-- One row per crate and distinct requirement that any of its releases has on a crate of this index.
-- partitioned: true
-- by crate: true
-- column in_default: Whether the crate's default version declares it.
-- column kind_bits: The kinds under which any release declares it, as the sum of their `kind_bit`.
-- column default_kind_bits: The kinds under which the default version declares it, as the sum of their `kind_bit`.
CREATE TABLE internal.uses AS
WITH
defaults AS (SELECT hash(crate, default_version) AS release FROM internal.crate_summaries),

-- One aggregate holds both sets of bits, which takes a third less time than three.
declared AS (
    SELECT
        crate,
        dependency,
        req,
        bit_or(internal.kind_bit(kind) * CASE WHEN hash(crate, version) IN (FROM defaults) THEN 9 ELSE 1 END) AS bits
    FROM dependencies
    WHERE dependency_registry IS NOT NULL
    GROUP BY crate, dependency, req
)

SELECT crate, dependency, req, bits >= 8 AS in_default, bits & 7 AS kind_bits, bits >> 3 AS default_kind_bits
FROM declared;
