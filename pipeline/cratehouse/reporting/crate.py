"""The report on one crate."""

from functools import partial

from cratehouse.common.database import literal
from cratehouse.reporting import charts
from cratehouse.reporting.outline import Inputs, Outline, Section

_NO_DEPENDENTS = "No default version in this index depends on it. A source with more crates may supply some."


def crate_outline(crate: str, inputs: Inputs) -> Outline:
    name = literal(crate)
    headline = f"""
        SELECT
            default_version,
            version_count AS releases,
            dependent_count AS direct_dependents,
            (SELECT count(DISTINCT crate) FROM transitive_dependents({name})) AS in_other_lockfiles,
            package_count AS locked_packages
        FROM crates
        JOIN resolutions USING (crate)
        WHERE crate = {name}
    """
    sections = [
        Section(
            "Releases",
            "Every release, with a line for each range of compatible versions."
            + (f" They are in version order. {inputs.lacking_times}" if inputs.lacking_times else ""),
            f"""
            SELECT
                version,
                compatible_range(major, minor, patch) AS version_range,
                published_at,
                prerelease IS NOT NULL AS prerelease,
                yanked,
                rust_version
            FROM versions
            WHERE crate = {name} AND version_key IS NOT NULL
            ORDER BY version_key DESC
            """,
            when_empty="No release has a valid version. `versions.invalid_reason` says why.",
            chart=charts.timeline,
            most_rows=500,
        ),
        Section(
            "Dependents by version",
            "The range of versions that each direct dependent's default version gets.",
            f"""
            SELECT coalesce(version_range, 'no match') AS version_range, dependent_count, behind
            FROM dependents_by_version({name})
            """,
            when_empty=_NO_DEPENDENTS,
            chart=partial(charts.bars, label="version_range", value="dependent_count", flag="behind"),
            most_rows=100,
        ),
        Section(
            "Who holds users back",
            "The releases whose requirement keeps an older range in lockfiles, and the release of each that moved on.",
            f"SELECT crate, version, req, lockfile_count, moved_on_version FROM lockfile_holdouts({name})",
            when_empty="No lockfile of this index holds an older range of it.",
        ),
        Section(
            "Dependents over time",
            "How many crates depended on it directly at the end of each month.",
            f"SELECT month, dependent_count FROM dependents_by_month({name}) ORDER BY month DESC",
            when_empty=_NO_DEPENDENTS,
            lacking=inputs.lacking_times,
            chart=partial(charts.by_month, values=("dependent_count",)),
            most_rows=240,
        ),
        Section(
            "Feature use",
            "How many direct dependents, on any version, ask for each feature by name. `default` counts those that "
            "leave the defaults on.",
            f"""
            SELECT feature, dependent_count, always_count, in_default_version
            FROM feature_usage({name})
            WHERE dependent_count > 0
            """,
            when_empty="No crate of this index asks for a feature of it. A source with more crates may hold some.",
            chart=partial(charts.bars, label="feature", value="dependent_count"),
            most_rows=200,
        ),
        Section(
            "Removing a feature",
            "How many dependents on the newest range name a feature, and how many more get it through another one. "
            "These are the default version's features that are named least, 30 at most.",
            f"""
            WITH offered AS (
                SELECT feature
                FROM feature_usage({name})
                WHERE in_default_version
                ORDER BY dependent_count, feature
                LIMIT 30
            )
            SELECT feature, named_by, reached_through_another
            FROM offered, LATERAL (
                SELECT count(*) FILTER (by_name) AS named_by, count(*) FILTER (NOT by_name) AS reached_through_another
                FROM feature_impact({name}, offered.feature)
            )
            ORDER BY named_by + reached_through_another, feature
            """,
            when_empty="Its default version has no features.",
            most_rows=30,
        ),
        Section(
            "Raising the Rust version",
            "The Rust versions declared by the crates whose lockfile holds the newest range. Needing more than one of "
            "them breaks the promise of `broken_above` crates.",
            f"""
            SELECT
                array_to_string(rust_version_key(rust_version)[:2], '.') AS declared,
                count(*) AS crates,
                (sum(count(*)) OVER (ORDER BY min(rust_version_key(rust_version))))::BIGINT AS broken_above
            FROM rust_version_impact({name}, '2')
            GROUP BY declared
            ORDER BY broken_above
            """,
            when_empty="No crate whose lockfile holds its newest range declares a `rust_version`.",
            chart=partial(charts.columns, label="declared", value="broken_above"),
            most_rows=200,
        ),
        Section(
            "What changed",
            "Dependencies and features, compared with the version before. The newest come first.",
            f"""
            SELECT
                version,
                subject || ' ' || change AS what_happened,
                string_agg(DISTINCT label, ', ' ORDER BY label) AS names,
                CASE WHEN subject = 'dependency' THEN concat_ws(' → ', old_value, new_value) END AS requirement
            FROM (SELECT *, concat(item, ' (' || nullif(kind, 'normal') || ')') AS label FROM release_changes({name}))
            GROUP BY version, subject, change, requirement
            ORDER BY semver_key(version) DESC, subject, change, names, requirement
            """,
            when_empty="No release differs from the one before it in dependencies or features.",
            most_rows=500,
        ),
        Section(
            "Resolution",
            "Whether the lockfile below is Cargo's (`exact`), Cargo fails too (`unresolvable`), or there is no "
            "promise (`approximate`).",
            f"SELECT version, status, package_count, reason FROM resolutions WHERE crate = {name}",
        ),
        Section(
            "Lockfile",
            "The packages that the default version locks with its default features, for every target.",
            f"""
            SELECT crate, version, depth, parent AS brought_in_by
            FROM lockfiles
            WHERE root = {name}
            ORDER BY depth, crate, semver_key(version)
            """,
            when_empty="Nothing resolved. The section above gives the reason.",
            most_rows=2000,
        ),
        Section(
            "Advisories",
            "Advisories about a package in that lockfile, and about the crate's other releases.",
            f"""
            SELECT advisory, exposure.kind, title, exposure.crate || ' ' || version AS affects, depth
            FROM exposure
            JOIN advisories USING (advisory, crate)
            WHERE root = {name}
            UNION ALL
            SELECT advisory, advisories.kind, title, count(*) || ' of its other releases', NULL
            FROM affected_versions
            JOIN advisories USING (advisory, crate)
            JOIN crates USING (crate)
            WHERE crate = {name} AND version <> default_version
            GROUP BY advisory, advisories.kind, title
            ORDER BY depth NULLS LAST, advisory DESC, affects
            """,
            when_empty="No loaded advisory affects its releases or the packages listed above.",
            lacking=inputs.lacking_advisories,
            most_rows=200,
        ),
    ]
    return Outline(crate, headline, sections)
