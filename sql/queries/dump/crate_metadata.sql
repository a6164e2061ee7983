-- The rows of `crate_metadata`, from the dump's files, which refer to each other by number.
-- What comes from a file that is not in `found_files` is NULL, and not zero or empty.
WITH recent AS (
    SELECT crate_id AS id, sum(totals.downloads)::BIGINT AS downloads
    FROM (SELECT version_id AS id, sum(downloads) AS downloads FROM version_downloads GROUP BY version_id) AS totals
    JOIN versions USING (id)
    GROUP BY crate_id
),

keyword_lists AS (
    SELECT crate_id AS id, list_sort(list(keyword)) AS keywords
    FROM crates_keywords JOIN keywords ON keywords.id = keyword_id
    GROUP BY crate_id
),

category_lists AS (
    SELECT crate_id AS id, list_sort(list(slug)) AS categories
    FROM crates_categories JOIN categories ON categories.id = category_id
    GROUP BY crate_id
)

SELECT
    name AS crate, description, repository, homepage, documentation, crate_downloads.downloads,
    if(list_contains(getvariable('found_files'), 'version_downloads'), coalesce(recent.downloads, 0), NULL)
        AS recent_downloads,
    if(list_has_all(getvariable('found_files'), ['keywords', 'crates_keywords']), coalesce(keywords, []), NULL)
        AS keywords,
    if(list_has_all(getvariable('found_files'), ['categories', 'crates_categories']), coalesce(categories, []), NULL)
        AS categories
FROM crates
LEFT JOIN recent USING (id)
LEFT JOIN keyword_lists USING (id)
LEFT JOIN category_lists USING (id)
LEFT JOIN crate_downloads ON crate_id = crates.id
