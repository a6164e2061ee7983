"""The report on a team's own projects. Ignored findings count only in their course over time."""

from functools import partial

from cratehouse.reporting import charts
from cratehouse.reporting.outline import Inputs, Outline, Section

_HEADLINE = """
    SELECT
        (SELECT count(*) FROM projects) AS projects,
        count(*) FILTER (kind = 'vulnerability') AS vulnerabilities,
        count(*) FILTER (kind = 'vulnerability' AND severity IN ('critical', 'high')) AS critical_or_high,
        count(*) FILTER (kind <> 'vulnerability') AS warnings,
        count(*) FILTER (fix.kind = 'update') AS fixed_by_cargo_update
    FROM project_findings
    WHERE NOT ignored
"""


def projects_outline(inputs: Inputs) -> Outline:
    sections = [
        Section(
            "The plan",
            "What `cratehouse fix --write` changes in each project. The commands do the same with Cargo.",
            """
            SELECT
                project,
                closes,
                remains,
                list_transform(commands, lambda words: array_to_string(words, ' '))
                    || list_transform(notes, lambda note: '# ' || note)
                    || if(certain, [], ['# Not certain.']) AS commands
            FROM project_plans
            ORDER BY len(split(project, '/')), closes DESC, project
            """,
            when_empty="The last build stored no plan. `cratehouse fix --manifests` may find one.",
            lacking=inputs.lacking_advisories,
            most_rows=1000,
        ),
        Section(
            "Findings by project",
            "Each project's vulnerabilities by severity. Warnings are the other findings, such as yanked releases.",
            """
            SELECT
                project,
                count(*) FILTER (level = 'critical') AS critical,
                count(*) FILTER (level = 'high') AS high,
                count(*) FILTER (level = 'not scored') AS not_scored,
                count(*) FILTER (level = 'medium') AS medium,
                count(*) FILTER (level IN ('low', 'none')) AS low,
                count(*) FILTER (level = 'warning') AS warnings
            FROM projects
            LEFT JOIN (
                SELECT project, if(kind = 'vulnerability', coalesce(severity, 'not scored'), 'warning') AS level
                FROM project_findings
                WHERE NOT ignored
            ) USING (project)
            GROUP BY project
            ORDER BY critical DESC, high DESC, not_scored DESC, medium DESC, low DESC, warnings DESC, project
            """,
            lacking=inputs.lacking_advisories,
            chart=partial(charts.bars_by_severity, label="project"),
            most_rows=1000,
        ),
        Section(
            "What to change everywhere",
            "The changes that close the most findings. A higher version also closes what a lower one would.",
            """
            SELECT change, findings, vulnerabilities, severity, array_to_string(projects, ', ') AS projects
            FROM project_changes
            LIMIT 10
            """,
            when_empty="No open finding has a fix.",
        ),
        Section(
            "Over time",
            "How many findings were open at the end of each day with a change. An unwatched one was not fixed.",
            """
            SELECT
                observed_at::DATE AS day,
                (sum(sum(if(kind = 'vulnerability', step, 0))) OVER so_far)::BIGINT AS vulnerabilities,
                (sum(sum(if(kind = 'vulnerability', 0, step))) OVER so_far)::BIGINT AS warnings,
                count(*) FILTER (step = 1) AS opened,
                count(*) FILTER (event = 'closed') AS closed,
                count(*) FILTER (event = 'unwatched') AS unwatched
            FROM (SELECT observed_at, kind, event, if(event = 'opened', 1, -1) AS step FROM project_events)
            GROUP BY day
            WINDOW so_far AS (ORDER BY day)
            ORDER BY day DESC
            """,
            when_empty="No build has found anything yet.",
            chart=partial(charts.by_day, values=("vulnerabilities", "warnings")),
            most_rows=366,
        ),
        Section(
            "Open findings",
            "The worst first. The scope `normal` is what ships.",
            """
            SELECT
                if(open.kind = 'vulnerability', coalesce(open.severity, 'not scored'), open.kind) AS severity,
                project,
                open.crate || ' ' || version AS package,
                scope,
                advisory || ': ' || title AS advisory,
                fix.summary AS fix,
                first_seen_at::DATE AS since
            FROM project_findings AS open
            LEFT JOIN (SELECT DISTINCT advisory, title FROM advisories) USING (advisory)
            WHERE NOT ignored
            ORDER BY internal.worst_first(open.kind, open.advisory, open.severity, score, scope, ignored),
                project, package, open.advisory
            """,
            when_empty="No project has an open finding.",
            most_rows=500,
        ),
        Section(
            "How far behind",
            "Of each project's packages from a registry: how many have a newer compatible release, and how many have a "
            "newer one that is not compatible.",
            """
            SELECT
                project,
                count(*) AS packages,
                count(*) FILTER (newest <> version) / count(*) AS behind,
                count(*) FILTER (newest_compatible <> version) AS compatible_updates,
                count(*) FILTER (newest <> newest_compatible) AS breaking_updates,
                count(*) FILTER (newest <> newest_compatible AND depth = 1) AS of_those_direct
            FROM project_packages
            WHERE newest IS NOT NULL
            GROUP BY project
            ORDER BY behind DESC, project
            """,
            when_empty="No project has a package that the warehouse knows.",
            most_rows=1000,
        ),
        Section(
            "Not read",
            "The projects that the last build could not read. They keep the findings that they had.",
            "SELECT project, error FROM projects WHERE error IS NOT NULL",
            when_empty="Every project was read.",
            most_rows=1000,
        ),
    ]
    return Outline("Your projects", _HEADLINE, sections)
