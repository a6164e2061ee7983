-- One row per other crate that may have had the crate `name` in its lockfile at `as_of`, because a chain of declared
-- dependencies leads there. Each comes with its default version at that time. `wanted` is the name, `cutoff` is the
-- time, and the other columns are those of `internal.request`.
CREATE MACRO internal.possible_dependents_at(name, as_of) AS TABLE
WITH RECURSIVE
args AS MATERIALIZED (
    SELECT
        arg_name AS wanted,
        coalesce(moment, error('`as_of` is NULL. For today, use `transitive_dependents`.')) AS cutoff
    FROM internal.named_crate(name), (SELECT internal.utc(as_of) AS moment)
),

pairs AS MATERIALIZED (
    SELECT DISTINCT crate, dependency FROM internal.uses WHERE kind_bits <> internal.kind_bit('dev')
),

above(crate) AS (
    SELECT wanted FROM args WHERE internal.computed((SELECT count(*) FROM pairs))
    UNION
    SELECT pairs.crate FROM pairs SEMI JOIN above ON above.crate = dependency
)

SELECT
    crate,
    arg_max(version, internal.default_rank(invalid_reason, yanked, prerelease, version_key, version)) AS version,
    arg_max_null(invalid_reason, internal.default_rank(invalid_reason, yanked, prerelease, version_key, version))
        AS invalid_reason,
    []::VARCHAR[] AS requested,
    true AS defaults,
    cutoff,
    wanted
FROM (FROM versions SEMI JOIN above USING (crate)), args
WHERE crate <> wanted AND coalesce(published_at <= cutoff, true)
GROUP BY crate, cutoff, wanted
HAVING CASE WHEN count(published_at) < count(*) THEN internal.no_publish_times('`' || crate || '`') ELSE true END;
