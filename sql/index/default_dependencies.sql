-- One row per dependency that a default version declares on another crate of this index. It is sorted by the
-- dependency, so that the question who depends on a crate reads a small piece of one file.
-- by crate: true
-- column features: The dependency's features that the declaration asks for.
-- column via_features: The crate's own features that ask for one of the dependency's, once for each that they ask for.
-- column asked_features: For each of `via_features`, the dependency's feature that it asks for.
CREATE TABLE internal.default_dependencies AS
WITH
defaults AS MATERIALIZED (SELECT crate, default_version AS version FROM internal.crate_summaries),

asking AS (
    SELECT crate, alias, list_sort(list({via: feature, asked: enabled_feature})) AS pairs
    FROM feature_values
    SEMI JOIN defaults USING (crate, version)
    WHERE kind = 'dependency_feature'
    GROUP BY crate, alias
)

SELECT
    crate, version, dependency, alias, req, kind, optional, default_features, features, target,
    list_transform(pairs, lambda _pair: _pair.via) AS via_features,
    list_transform(pairs, lambda _pair: _pair.asked) AS asked_features
FROM (FROM dependencies SEMI JOIN defaults USING (crate, version))
LEFT JOIN asking USING (crate, alias)
WHERE dependency_registry IS NOT NULL AND crate <> dependency
ORDER BY dependency, crate, position;
