-- Who turns the crate's default features off: one row per default version and kind in which no declaration leaves
-- them on. Columns: `crate, version, kind, features`, the last being what it asks for instead.
CREATE MACRO dependents_without_defaults(name) AS TABLE
SELECT crate, version, kind, list_sort(list_distinct(flatten(list(declared.features)))) AS features
FROM dependents(name) AS declared
GROUP BY crate, version, kind
HAVING NOT bool_or(default_features OR list_contains(declared.features, 'default'));
