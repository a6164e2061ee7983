-- One row per row of `internal.default_dependencies` and value such as `a/b` by which a feature of that default version
-- asks for a feature of the dependency. It is sorted by the dependency too.
-- by crate: true
-- column via_feature: The crate's own feature that asks.
-- column enabled_feature: The dependency's feature that it asks for.
CREATE TABLE internal.forwarded_features AS
SELECT crate, version, dependency, req, kind, via_feature, enabled_feature
FROM (
    SELECT crate, version, alias, feature AS via_feature, enabled_feature
    FROM feature_values
    SEMI JOIN (SELECT crate, default_version AS version FROM internal.crate_summaries) USING (crate, version)
    WHERE kind = 'dependency_feature'
)
JOIN internal.default_dependencies USING (crate, version, alias)
ORDER BY dependency, crate, req, kind, via_feature, enabled_feature;
