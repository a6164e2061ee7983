-- The `position` of each of the `records` that becomes a row of `advisories`, with its crate as `crates` spells it.
WITH
-- crates.io takes a name in any case, and with `-` for `_`, as the same name.
names AS (SELECT DISTINCT crate AS name, replace(lower(crate), '_', '-') AS canonical FROM records),

official AS (
    SELECT crate, if(starts_with(crate, $official || '/'), crate[length($official) + 2:], crate) AS name
    FROM crates
    WHERE registry = $official
),

-- A crate that the index lacks gets one spelling too, which must not be that of another registry's crate.
without_a_crate AS (
    SELECT
        canonical,
        arg_max(
            if(name IN (SELECT crate FROM crates WHERE registry <> $official), $official || '/' || name, name), name
        ) AS crate
    FROM names
    GROUP BY canonical
),

spellings AS (
    SELECT
        names.name,
        coalesce(
            any_value(official.crate) FILTER (official.name = names.name),
            arg_max(official.crate, official.name),
            any_value(without_a_crate.crate)
        ) AS crate
    FROM names
    JOIN without_a_crate USING (canonical)
    LEFT JOIN official ON replace(lower(official.name), '_', '-') = canonical
    GROUP BY names.name
),

-- A later copy of an OSV record may name fewer crates. A last good copy beside it is older, and stays.
up_to_date AS (
    SELECT position, advisory, spellings.crate, modified_at
    FROM records
    JOIN spellings ON spellings.name = records.crate
    QUALIFY modified_at IS NULL
        OR max(modified_at) OVER (PARTITION BY advisory, source) = max(modified_at) OVER (PARTITION BY advisory)
)

-- The copy in RustSec's format, which has no `modified_at`, goes before one in OSV's.
SELECT position, crate
FROM up_to_date
QUALIFY row_number() OVER (PARTITION BY advisory, crate ORDER BY modified_at IS NOT NULL, position) = 1
ORDER BY advisory, crate
