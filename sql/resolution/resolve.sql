-- The lockfile that Cargo writes for a release: rows of `crate`, `version`, `depth`, `status` and `reason`.
-- `vers := NULL` means the default version. `as_of` hides the releases published after that time, and today's
-- yanks still apply. An unknown crate, version or feature is an error.
CREATE MACRO resolve(name, vers := NULL, with_features := [], with_defaults := true, as_of := NULL) AS TABLE
WITH
the_root AS MATERIALIZED (FROM internal.request(name, vers, with_features, with_defaults, as_of)),
-- With a constant `as_of`, the planner drops one of the two ways to the picks.
dated AS NOT MATERIALIZED (SELECT internal.utc(as_of) AS until WHERE as_of IS NOT NULL),
undated AS NOT MATERIALIZED (SELECT true WHERE as_of IS NULL),
releases_by_then AS NOT MATERIALIZED (
    -- A release without a time ranks like any other, and is an error only if it turns up in the answer.
    SELECT rank, release FROM internal.wanted_releases, dated WHERE published_at IS NULL OR published_at <= until
),
the_picks AS MATERIALIZED (
    SELECT requirement, dependency, release, live_count, problem FROM internal.picks, undated
    UNION ALL
    SELECT requirement, dependency, release, live_count, problem FROM internal.choose('releases_by_then'), dated
),
the_packages AS MATERIALIZED (FROM internal.packages('the_root', 'the_picks')),
the_declarations AS MATERIALIZED (FROM internal.declarations('the_packages', 'the_picks')),
the_fallbacks AS MATERIALIZED (FROM internal.fallbacks('the_packages', 'the_declarations')),
the_steps AS MATERIALIZED (FROM internal.steps('the_root', 'the_packages', 'the_declarations', 'the_fallbacks')),
the_lock AS MATERIALIZED (FROM internal.lock('the_root', 'the_packages', 'the_steps', 'the_fallbacks'))

SELECT listed.crate, listed.version, the_lock.depth, verdict.status, verdict.reason
FROM the_lock
JOIN the_packages AS listed USING (package)
CROSS JOIN (SELECT status, reason FROM the_lock WHERE depth = 0) AS verdict
CROSS JOIN (SELECT cutoff FROM the_root)
WHERE CASE
    WHEN cutoff IS NOT NULL AND listed.published_at IS NULL THEN internal.no_publish_times('`' || listed.crate || '`')
    ELSE true
END
ORDER BY the_lock.depth, listed.crate, listed.version_key;
