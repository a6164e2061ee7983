-- One row per crate whose only owner is one user, the most widely used first. A team counts as several people.
-- column owner: The owner's login.
-- column lockfile_count: How many other crates build it from their lockfile.
-- column dependent_count: How many other crates depend on it directly, by any kind, in their default version.
-- column downloads: How often the crate was downloaded, in all its versions.
-- column recent_downloads: The crate's downloads in the dump's last 90 days.
CREATE VIEW single_owner_crates AS
WITH sole_owners AS (
    SELECT crate, any_value(owner) AS owner
    FROM crate_owners
    GROUP BY crate
    HAVING count(*) = 1 AND bool_and(kind = 'user')
),

builders AS (
    SELECT crate, count(DISTINCT root) AS lockfile_count
    FROM lockfiles
    SEMI JOIN sole_owners USING (crate)
    WHERE root <> crate AND is_built
    GROUP BY crate
)

SELECT
    crate,
    owner,
    coalesce(builders.lockfile_count, 0)::INTEGER AS lockfile_count,
    dependent_count,
    downloads,
    recent_downloads
FROM sole_owners
JOIN crates USING (crate)
JOIN crate_metadata USING (crate)
LEFT JOIN builders USING (crate)
ORDER BY lockfile_count DESC, downloads DESC, crate;
