-- The rows of `crate_owners`, from the dump's files. An `owner_kind` is 0 for a user and 1 for a team.
WITH logins AS (
    SELECT 0 AS owner_kind, id AS owner_id, gh_login AS owner FROM users
    UNION ALL
    SELECT 1, id, login FROM teams
)

SELECT crates.name AS crate, owner, if(owner_kind = 0, 'user', 'team') AS kind, owner_id
FROM crate_owners
JOIN crates ON crates.id = crate_id
LEFT JOIN logins USING (owner_kind, owner_id)
