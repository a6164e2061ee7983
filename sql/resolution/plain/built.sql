-- Rows of `root`, `crate` and `version`: the packages of a walk's lockfiles that a build for some target compiles.
-- The arguments name tables of `internal.walk`. It is the rule of `kernel/builds.py`, for a DuckDB without the solver:
-- `a?/b` counts only where something else turns `a` on, and build-dependencies have features of their own.
CREATE MACRO internal.built(roots, steps_taken) AS TABLE
WITH RECURSIVE
build_steps AS MATERIALIZED (
    SELECT DISTINCT root, crate, version, feature, next_crate, next_version, enables, is_for_host, only_with
    FROM query_table(steps_taken)
    WHERE next_version IS NOT NULL AND NOT (weak AND dependency IS NULL)
),

compiled(root, crate, version, for_host, feature) USING KEY (root, crate, version, for_host, feature) AS (
    SELECT DISTINCT root, crate, version, false, unnest(requested || ['', CASE WHEN defaults THEN 'default' ELSE '' END])
    FROM query_table(roots)
    WHERE internal.computed((SELECT count(*) FROM build_steps))
    UNION
    SELECT DISTINCT root, crate, version, for_host, feature
    FROM (
        SELECT root, next_crate AS crate, next_version AS version, for_host OR is_for_host AS for_host, enables AS feature
        FROM (
            FROM compiled JOIN build_steps USING (root, crate, version, feature) WHERE only_with IS NULL
            UNION ALL
            -- Either of the two features that such a step needs may be the later one, so all that are on are searched.
            FROM (FROM recurring.compiled AS known JOIN build_steps USING (root, crate, version, feature))
            SEMI JOIN (SELECT root, crate, version, for_host, feature AS only_with FROM recurring.compiled)
                USING (root, crate, version, for_host, only_with)
        )
    )
    ANTI JOIN recurring.compiled AS known USING (root, crate, version, for_host, feature)
)

SELECT DISTINCT root, crate, version FROM compiled;
