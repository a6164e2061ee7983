-- One row per flaw in force and crate, with the number of crates whose build it reaches, the widest first.
-- column advisory: The advisory's identifier, such as `RUSTSEC-2020-0071`.
-- column kind: The advisory's kind: `vulnerability`, `unsound`, `unmaintained` or `notice`.
-- column title: The advisory's title.
-- column exposed_count: How many crates build an affected release, the crate itself included.
-- column direct_count: How many of those depend on an affected release directly.
-- column locked_count: How many crates have an affected release in their lockfile, built or not.
CREATE VIEW advisory_exposure AS
WITH counts AS (
    SELECT
        advisory,
        internal.plain_name(crate) AS name,
        count(DISTINCT root) FILTER (is_built) AS exposed_count,
        count(DISTINCT root) FILTER (is_built AND depth = 1) AS direct_count,
        count(DISTINCT root) AS locked_count
    FROM exposure
    GROUP BY advisory, name
)

SELECT
    advisory,
    crate,
    kind,
    title,
    coalesce(counts.exposed_count, 0)::INTEGER AS exposed_count,
    coalesce(counts.direct_count, 0)::INTEGER AS direct_count,
    coalesce(counts.locked_count, 0)::INTEGER AS locked_count
FROM (SELECT *, internal.plain_name(crate) AS name FROM advisories)
LEFT JOIN counts USING (advisory, name)
WHERE advisory = flaw AND NOT withdrawn AND registry IS NULL
ORDER BY exposed_count DESC, advisory, crate;
