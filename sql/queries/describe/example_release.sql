-- One release for the examples to name, so that they run in this very warehouse, and one of its features.
-- It is a much-used crate's default version, if possible with a feature and with publish times.
WITH popular AS (
    FROM crates ORDER BY last_published_at IS NULL, dependent_count DESC, crate LIMIT 20
)

SELECT popular.crate, default_version, min(feature) FILTER (feature <> 'default') AS chosen
FROM popular
LEFT JOIN features ON features.crate = popular.crate AND version = default_version
GROUP BY ALL
ORDER BY chosen IS NULL, min(last_published_at) IS NULL, min(dependent_count) DESC, popular.crate
LIMIT 1;
