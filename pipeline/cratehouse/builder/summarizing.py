"""Works out the summary of a build that has got to its end."""

from dataclasses import replace

from cratehouse.builder.options import as_typed
from cratehouse.builder.run import Run
from cratehouse.builder.summary import ProjectNews, Summary
from cratehouse.common.database import Connection
from cratehouse.connection import connect
from cratehouse.ingest.projects.unreadable import sum_up

_SHOWN_REJECTS = 5


def summary_of(run: Run, seconds: float) -> Summary:
    manifest = run.manifest
    assert manifest
    # A build that publishes nothing may end before it comes to a part that failed last time. That part is still failed.
    failures = {failure.label: failure for failure in manifest.failures + run.staging.failures}.values()
    counts, counts_before = manifest.row_counts, run.before.row_counts if run.before else {}
    rejects, news = [], None
    if any(counts[table] for table in ("rejects", "projects", "project_events")):
        with connect(run.data.root) as db:
            rejects = first_rejects(db)
            query = "SELECT event, count(*) FROM (FROM project_events OFFSET ?) GROUP BY event"
            events = dict(db.execute(query, [counts_before.get("project_events", 0)]).fetchall())
            errors = dict(db.execute("SELECT project, error FROM projects").fetchall())
        if events or counts["projects"]:
            unread = {failure.name: failure.error for failure in failures if failure.kind == "project"}
            others = [
                replace(each, error=errors.get(each.name)) for each in run.projects.found if each.name not in unread
            ]
            opened, closed, unwatched = (events.get(event, 0) for event in ("opened", "closed", "unwatched"))
            news = ProjectNews(opened, closed, unwatched, unread, sum_up(others))
    # Where nothing under a value of `--projects` can be read, that value's failure has the cause already.
    covered = {failure.error for failure in failures if failure.kind == "projects"}
    return Summary(
        snapshot=manifest.id,
        published=manifest is not run.before,
        seconds=seconds,
        row_counts=counts,
        first_rejects=rejects,
        dropped=[setting for setting in as_typed(run.remembered) if setting not in as_typed(run.settings)],
        registries={source.name: source.registry for source in manifest.sources},
        projects=news,
        failures={
            failure.label: str(failure)
            for failure in failures
            if failure.kind != "project" or failure.error not in covered
        },
        changed_tables=run.changed_tables,
        new_events=max(0, counts["events"] - counts_before.get("events", 0)),
        work=run.work,
    )


def first_rejects(db: Connection) -> list[str]:
    """The file, line and reason of the first few rows of `rejects`."""
    rows = db.execute(f"SELECT path, line, reason FROM rejects LIMIT {_SHOWN_REJECTS}").fetchall()
    return [f"{path} line {line}: {reason}" for path, line, reason in rows]
