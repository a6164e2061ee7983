-- Each `crate` at which a new range begins, when the ranges of more than `$largest` bytes are cut every `$size` bytes.
-- `crates` has the `size` of each crate's records, in one or more rows, and the number of its present `part`.
WITH
too_large AS (SELECT part FROM crates GROUP BY part HAVING sum(size) > $largest),

pieces AS (
    SELECT part, crate, (sum(sum(size)) OVER (PARTITION BY part ORDER BY crate) - sum(size)) // $size AS piece
    FROM crates
    SEMI JOIN too_large USING (part)
    GROUP BY part, crate
)

SELECT min(crate) AS crate FROM pieces WHERE piece > 0 GROUP BY part, piece
