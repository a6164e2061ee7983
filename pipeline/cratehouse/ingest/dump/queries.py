"""From the dump's files, which refer to each other by number, to tables keyed by crate and version."""

from collections.abc import Collection

from cratehouse.warehouse.schema.dump import CRATE_METADATA, CRATE_OWNERS, VERSION_METADATA

_CRATES = """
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
        if({has_recent}, coalesce(recent.downloads, 0), NULL) AS recent_downloads,
        if({has_keywords}, coalesce(keywords, []), NULL) AS keywords,
        if({has_categories}, coalesce(categories, []), NULL) AS categories
    FROM crates
    LEFT JOIN recent USING (id)
    LEFT JOIN keyword_lists USING (id)
    LEFT JOIN category_lists USING (id)
    LEFT JOIN crate_downloads ON crate_id = crates.id
"""
_VERSIONS = """
    SELECT
        crates.name AS crate, num AS version, license, crate_size, downloads,
        date_trunc('second', created_at) AS published_at, gh_login AS published_by
    FROM versions
    JOIN crates ON crates.id = crate_id
    LEFT JOIN users ON users.id = versions.published_by
"""
_OWNERS = """
    WITH logins AS (
        SELECT 0 AS owner_kind, id AS owner_id, gh_login AS owner FROM users
        UNION ALL
        SELECT 1, id, login FROM teams
    )
    SELECT crates.name AS crate, owner, if(owner_kind = 0, 'user', 'team') AS kind, owner_id
    FROM crate_owners
    JOIN crates ON crates.id = crate_id
    LEFT JOIN logins USING (owner_kind, owner_id)
"""
ORPHANED_VERSIONS = "SELECT count(*) FROM versions ANTI JOIN crates ON crates.id = crate_id"


def table_queries(files: Collection[str]) -> dict[str, str]:
    """Each table's query. What comes from a file that is not among `files` is NULL, and not zero or empty."""
    crates = _CRATES.format(
        has_recent="version_downloads" in files,
        has_keywords="keywords" in files and "crates_keywords" in files,
        has_categories="categories" in files and "crates_categories" in files,
    )
    return {CRATE_METADATA.name: crates, VERSION_METADATA.name: _VERSIONS, CRATE_OWNERS.name: _OWNERS}
