-- The crates that a search from the default versions of `group_roots` can come to, whatever it chooses on its way.
WITH RECURSIVE
edges AS MATERIALIZED (
    SELECT crate, dependency, bool_or(default_kind_bits & ~internal.kind_bit('dev') > 0) AS in_default
    FROM internal.uses
    WHERE kind_bits <> internal.kind_bit('dev')
    GROUP BY crate, dependency
),
reached(crate) AS (
    SELECT dependency FROM edges SEMI JOIN group_roots USING (crate) WHERE in_default
    UNION
    SELECT dependency FROM edges SEMI JOIN reached USING (crate)
)
SELECT DISTINCT crate FROM reached
