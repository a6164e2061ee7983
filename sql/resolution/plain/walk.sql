-- Approximates the lockfile of each of `roots` by giving every requirement its best version in `picks`. Unlike Cargo, it
-- never backtracks.
-- `roots` has one row of `internal.request` for each crate, with a `compiler`: a Rust version, or NULL.
-- The columns are `root`, those of `resolve`, and each package's `version_key` and `published_at`.
-- `is_built` takes a second walk, and is NULL unless `marks_built` is true.
CREATE MACRO internal.walk(roots, picks, marks_built) AS TABLE
WITH RECURSIVE
walk_roots AS MATERIALIZED (SELECT crate AS root, * FROM query_table(roots)),
valid_roots AS MATERIALIZED (FROM walk_roots WHERE invalid_reason IS NULL),
walk_steps AS MATERIALIZED (FROM internal.steps('valid_roots', picks)),

-- What lies behind requirements with a single candidate is `forced`: Cargo needs it however it backtracks.
reached(root, crate, version, feature, forced) AS (
    SELECT root, crate, version, unnest(requested || ['', CASE WHEN defaults THEN 'default' ELSE '' END]), true
    FROM valid_roots
    WHERE internal.computed((SELECT count(*) FROM walk_steps))
    UNION
    SELECT root, next_crate, next_version, enables, forced AND candidate_count = 1
    FROM reached
    JOIN walk_steps USING (crate, version, feature)
    WHERE next_version IS NOT NULL
),

taken AS MATERIALIZED (FROM reached JOIN walk_steps USING (crate, version, feature)),

walk_edges AS MATERIALIZED (
    SELECT DISTINCT root, crate, version, next_crate, next_version
    FROM taken
    WHERE dependency IS NOT NULL AND next_version IS NOT NULL
),

-- Only new keys are ever returned, which is the use of USING KEY that DuckDB 1.4, 1.5 and 2.0 agree on.
placed(root, crate, version, depth) USING KEY (root, crate, version) AS (
    SELECT root, crate, version, 0 FROM walk_roots WHERE internal.computed((SELECT count(*) FROM walk_edges))
    UNION
    SELECT edge.root, next_crate, next_version, min(placed.depth) + 1
    FROM placed
    JOIN walk_edges AS edge ON edge.root = placed.root AND edge.crate = placed.crate AND edge.version = placed.version
    ANTI JOIN recurring.placed AS known
        ON known.root = edge.root AND known.crate = next_crate AND known.version = next_version
    GROUP BY edge.root, next_crate, next_version
),

placed_releases AS MATERIALIZED (SELECT DISTINCT crate, version FROM placed),
placed_versions AS (FROM internal.rows_of_releases('versions', 'placed_releases')),
placed_features AS (FROM internal.rows_of_releases('features', 'placed_releases')),

walk_packages AS MATERIALIZED (
    SELECT
        root, crate, version, depth, version_key, published_at, links, invalid_reason, rust_version,
        compatible_range(major, minor, patch) AS compatible_range,
        depth > 0 AND internal.needs_newer_rust(rust_version, compiler) AS needs_newer_rust
    FROM placed_versions
    JOIN (FROM placed JOIN (SELECT root, compiler FROM walk_roots) USING (root)) USING (crate, version)
),

walk_features AS MATERIALIZED (
    SELECT root, crate, version, feature
    FROM placed_features
    JOIN (SELECT DISTINCT root, crate, version, feature FROM reached) USING (crate, version, feature)
),

verdicts AS (
    SELECT root, min({rank: rank, reason: reason, reason_code: reason_code}) AS first
    FROM internal.doubts('walk_packages', 'walk_features', 'walk_edges', 'taken')
    GROUP BY root
),

build_roots AS MATERIALIZED (FROM valid_roots WHERE marks_built)

SELECT
    root,
    crate,
    version,
    depth,
    CASE WHEN first IS NULL THEN 'exact' WHEN first.rank = 0 THEN 'unresolvable' ELSE 'approximate' END AS status,
    first.reason || CASE
        WHEN first.rank = 0 THEN ''
        ELSE '. `cratehouse sql` and `cratehouse.connect` search as Cargo does, and give the exact answer'
    END AS reason,
    first.reason_code,
    coalesce(features, []) AS features,
    coalesce(dependencies, []) AS dependencies,
    CASE WHEN marks_built THEN depth = 0 OR (status <> 'unresolvable' AND is_compiled IS NOT NULL) END AS is_built,
    version_key,
    published_at
FROM walk_packages
LEFT JOIN (SELECT *, true AS is_compiled FROM internal.built('build_roots', 'taken')) USING (root, crate, version)
LEFT JOIN verdicts USING (root)
LEFT JOIN (
    SELECT root, crate, version, list_sort(list(feature)) AS features FROM walk_features GROUP BY root, crate, version
) USING (root, crate, version)
LEFT JOIN (
    SELECT root, crate, version, list_sort(list(next_crate || ' ' || next_version)) AS dependencies
    FROM walk_edges
    GROUP BY root, crate, version
) USING (root, crate, version);
