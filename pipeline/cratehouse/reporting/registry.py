"""The report on the whole registry."""

from functools import partial

from cratehouse.reporting import charts
from cratehouse.reporting.outline import Inputs, Outline, Section

_HEADLINE = """
    SELECT
        count(*) AS crates,
        sum(version_count)::BIGINT AS releases,
        sum(yanked_count)::BIGINT AS yanked_releases,
        (SELECT count(*) FROM dependencies) AS dependencies,
        (SELECT count(*) FROM lockfiles) AS locked_packages
    FROM crates
"""


def registry_outline(inputs: Inputs) -> Outline:
    sections = [
        Section(
            "Growth",
            "How many of today's crates and releases had been published by the end of each month.",
            """
            SELECT
                date_trunc('month', published_at)::DATE AS month,
                (sum(count(DISTINCT crate) FILTER (published_at = first_published_at)) OVER so_far)::BIGINT AS crates,
                (sum(count(*)) OVER so_far)::BIGINT AS releases
            FROM versions
            JOIN crates USING (crate)
            WHERE published_at IS NOT NULL
            GROUP BY month
            WINDOW so_far AS (ORDER BY month)
            ORDER BY month DESC
            """,
            lacking=inputs.lacking_times,
            chart=partial(charts.by_month, values=("crates", "releases")),
            most_rows=240,
        ),
        Section(
            "Most depended on",
            "The crates of this index that the most others depend on directly, in their default version.",
            """
            SELECT crate, default_version, dependent_count, all_time_dependent_count
            FROM crates
            WHERE dependent_count > 0
            ORDER BY dependent_count DESC, crate
            LIMIT 15
            """,
            when_empty="No crate of this index depends on another. Add a source that holds their dependencies.",
            chart=partial(charts.bars, label="crate", value="dependent_count"),
        ),
        Section(
            "Minimum Rust version",
            "The `rust_version` of each crate's default version, for the crates that declare one.",
            """
            SELECT rust_version, crate_count, cumulative_share
            FROM rust_version_distribution
            WHERE rust_version IS NOT NULL
            """,
            when_empty="No default version declares a `rust_version`. It comes from `rust-version` in Cargo.toml.",
            chart=partial(charts.columns, label="rust_version", value="crate_count"),
            most_rows=200,
        ),
        Section(
            "Broken by yanks",
            "Crates that are not yanked themselves, and no longer resolve because a release that they need is.",
            """
            SELECT crate, version, dependent_count, reason
            FROM broken_by_yanks
            WHERE NOT yanked
            ORDER BY dependent_count DESC, crate
            """,
            when_empty="No crate of this index is broken by a yank.",
        ),
        Section(
            "Top advisories",
            "The advisories that reach the most lockfiles.",
            """
            SELECT advisory, crate, kind, title, exposed_count
            FROM advisory_exposure
            WHERE exposed_count > 0
            ORDER BY exposed_count DESC, advisory
            """,
            when_empty="No advisory reaches a lockfile of this index.",
            lacking=inputs.lacking_advisories,
        ),
        Section(
            "Recent events",
            "The latest changes that refreshes have seen.",
            """
            SELECT observed_at, event, crate, version
            FROM events
            ORDER BY observed_at DESC, crate, version
            LIMIT 25
            """,
            when_empty="No change has been seen yet. Run `cratehouse build` again once the source has changed.",
            most_rows=25,
        ),
        Section(
            "Data quality",
            "What could not be loaded, what Cargo would refuse, and how certain the lockfiles are.",
            """
            SELECT 'Records rejected' AS finding, count(*) AS count, count + (SELECT count(*) FROM versions) AS out_of
            FROM rejects
            UNION ALL
            SELECT 'Releases that Cargo refuses', count(invalid_reason), count(*) FROM versions
            UNION ALL
            SELECT 'Releases without a publish time', count(*) - count(published_at), count(*) FROM versions
            UNION ALL
            SELECT 'Requirements on a crate that the index lacks', count(*) - count(crate), count(*)
            FROM requirements LEFT JOIN crates ON crate = dependency
            UNION ALL
            SELECT 'Other requirements that no release matches', count(crate) FILTER (match_count = 0), count(*)
            FROM requirements LEFT JOIN crates ON crate = dependency
            UNION ALL
            SELECT 'Lockfiles marked exact', count(*) FILTER (status = 'exact'), count(*) FROM resolutions
            UNION ALL
            SELECT 'Lockfiles marked approximate', count(*) FILTER (status = 'approximate'), count(*) FROM resolutions
            UNION ALL
            SELECT 'Lockfiles marked unresolvable', count(*) FILTER (status = 'unresolvable'), count(*) FROM resolutions
            """,
        ),
    ]
    return Outline("The registry", _HEADLINE, sections)
