-- Adds newly fetched releases to the tables of `create_crawl_graph.sql`. It reads them from `versions`, `dependencies`
-- and `feature_values`.
INSERT INTO releases
SELECT lower(crate), version, version_key, internal.is_candidate(invalid_reason, yanked),
    internal.default_rank(invalid_reason, yanked, prerelease, version_key, version)
FROM versions;

CREATE OR REPLACE TEMP TABLE needs AS
SELECT *, '' AS dependency_registry FROM dependencies WHERE kind <> 'dev' AND registry IS NULL;

INSERT INTO requirements
SELECT crate, 'req:' || req, bounds
FROM (SELECT DISTINCT lower(dependency) AS crate, req FROM needs) AS wanted
JOIN (SELECT req, internal.req_bounds(req) AS bounds FROM (SELECT DISTINCT req FROM needs)) USING (req)
WHERE NOT EXISTS (FROM requirements AS old WHERE old.crate = wanted.crate AND old.node = 'req:' || wanted.req);

INSERT INTO edges
SELECT DISTINCT
    lower(crate), version, feature, lower(coalesce(dependency, crate)), coalesce('req:' || req, version), enables
FROM internal.feature_steps('needs', 'feature_values');
