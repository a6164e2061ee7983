-- The periods in which a project locked a release of the crate that matches `req`, also one that was deleted since.
-- Columns: `project, version, scope, valid_from, valid_to`. `valid_to` is NULL while it is still locked. `*` holds
-- every version, pre-releases too. The times are those of the builds that saw the lockfile change.
CREATE MACRO ever_locked(name, req := '*') AS TABLE
WITH args AS MATERIALIZED (
    SELECT
        name::VARCHAR AS arg_name,
        -- A mistyped requirement must not read as "never locked".
        if(internal.is_req(req), trim(req), error(concat('`', req, '` is not a version requirement.'))) AS arg_req
)

-- The registry takes a name in either case, and `-` for `_`, as the same. Malware reports spell it both ways.
SELECT DISTINCT project, version, scope, valid_from, valid_to
FROM args
JOIN project_packages_history ON replace(lower(crate), '_', '-') = replace(lower(arg_name), '_', '-')
WHERE source IS NOT NULL AND (arg_req = '*' OR semver_matches(arg_req, version))
ORDER BY valid_from, project, version, scope;
