-- Creates the empty tables in which the crawl of a sparse registry keeps what it has fetched so far.
-- `edges` is a graph whose nodes have three parts: a crate, a version or `req:` and a requirement, and a feature.
-- The feature '' stands for what is always on.
CREATE TABLE releases (crate VARCHAR, version VARCHAR, version_key VARCHAR, can_pick BOOLEAN, rank VARCHAR);
CREATE TABLE edges (
    crate VARCHAR, node VARCHAR, feature VARCHAR, to_crate VARCHAR, to_node VARCHAR, to_feature VARCHAR
);
CREATE TABLE requirements AS SELECT '' AS crate, '' AS node, internal.req_bounds('*') AS bounds LIMIT 0;
