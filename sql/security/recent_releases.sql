-- The releases that appeared after `since`. Columns: `crate, version, appeared_at`. That time is the publish time, or
-- else when the warehouse last saw the release appear. A release with neither counts as old.
CREATE MACRO internal.recent_releases(since) AS TABLE
WITH seen AS MATERIALIZED (
    SELECT crate, version, max(observed_at) AS appeared_at
    FROM events
    WHERE event = 'published' AND observed_at > since
    GROUP BY crate, version
)

SELECT crate, version, published_at AS appeared_at FROM versions WHERE published_at > since
UNION ALL
SELECT crate, version, appeared_at FROM versions JOIN seen USING (crate, version) WHERE published_at IS NULL;
