-- The columns of each of the `records` that its duplicates may change, in the order of the records.
-- A row of `pairs` says that the record at the position `duplicate` describes the same flaw as that at `original`.
-- `$of_rustsec` has the positions of RustSec's own advisories, and `$severities` goes from the mildest to the worst.
WITH
of_rustsec AS (SELECT position, advisory, crate, severity FROM records WHERE list_contains($of_rustsec, position)),

-- A record that RustSec has split goes under the first of the parts.
flaws AS (
    SELECT duplicate AS position, arg_min(advisory, rank) AS flaw
    FROM pairs
    JOIN records ON position = original
    GROUP BY duplicate
),

duplicates AS (SELECT original, rank, shares_aliases, records.* FROM pairs JOIN records ON position = duplicate),

other_ids AS (
    SELECT original AS position, list(DISTINCT id ORDER BY id) AS ids
    FROM (SELECT original, crate, unnest([advisory] || if(shares_aliases, aliases, [])) AS id FROM duplicates) AS named
    ANTI JOIN of_rustsec ON (of_rustsec.crate, of_rustsec.advisory) = (named.crate, id)
    GROUP BY original
),

-- A flaw gets the worst rating among its records, unless RustSec has rated it.
worst AS (
    SELECT position, {cvss: cvss, score: score, severity: severity} AS rating
    FROM (
        SELECT position, -1 AS rank, cvss, score, severity FROM records SEMI JOIN pairs ON position = original
        UNION ALL
        SELECT original, rank, cvss, score, severity FROM duplicates
    )
    ANTI JOIN (FROM of_rustsec WHERE severity IS NOT NULL) USING (position)
    QUALIFY row_number() OVER (
        PARTITION BY position
        ORDER BY list_position($severities, severity) DESC NULLS LAST, coalesce(score, 0) DESC, rank
    ) = 1
),

malicious AS (SELECT original FROM duplicates WHERE list_contains(categories, 'malicious'))

SELECT
    coalesce(flaw, advisory) AS flaw,
    aliases || [id FOR id IN coalesce(ids, []) IF upper(id) NOT IN [upper(own) FOR own IN [advisory] || aliases]]
        AS aliases,
    if(position IN (FROM malicious) AND 'malicious' NOT IN categories, categories || ['malicious'], categories)
        AS categories,
    unnest(coalesce(rating, {cvss: cvss, score: score, severity: severity}))
FROM records
LEFT JOIN flaws USING (position)
LEFT JOIN other_ids USING (position)
LEFT JOIN worst USING (position)
ORDER BY position
