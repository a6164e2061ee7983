"""Runs a build from start to end: takes the writer lock, runs the stages, and records how it ended."""

import shutil
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Concatenate

import duckdb

from cratehouse.builder.guards import refuse_rejects
from cratehouse.builder.notifying.outbox import notifying
from cratehouse.builder.options import BuildOptions, as_typed
from cratehouse.builder.plan import Plan, make_plan
from cratehouse.builder.sequence import Arguments, Result, RunStage, run_stages
from cratehouse.builder.summary import PartlyFailed, Summary, changed_tables, first_rejects, project_news, project_part
from cratehouse.common.errors import CratehouseError
from cratehouse.common.files import writing
from cratehouse.common.parallel import RunAll
from cratehouse.common.terminal import log
from cratehouse.connection import connect
from cratehouse.warehouse import last_build, locks, retention
from cratehouse.warehouse.layout import DataFolder
from cratehouse.warehouse.manifest import Manifest
from cratehouse.warehouse.stale_inputs import unread_project


def run_directly(
    stage: Callable[Concatenate[Plan, Arguments], tuple[Result, str]],
    plan: Plan,
    /,
    *args: Arguments.args,
    **kwargs: Arguments.kwargs,
) -> Result:
    started = time.monotonic()
    with _explained(plan.staging.work):
        result, line = stage(plan, *args, **kwargs)
    log.info(f"{stage.__name__:<10} {line} ({time.monotonic() - started:.1f} s)")
    return result


def run_build(options: BuildOptions, run: RunStage = run_directly, run_all: RunAll | None = None) -> Summary:
    started, data = time.monotonic(), options.folder
    with (
        _explained(data.root),
        recording_failure_to_start(data),
        locks.writer_lock(data),
        notifying(data) as outbox,
        last_build.recorded(data) as note_read,
        _explained(data.root),
    ):
        try:
            plan = make_plan(options, run_all)
            new, failures = run_stages(plan, run)
            manifest = new or (plan.published and plan.published.manifest)
            assert manifest
            note_read()
            retention.prune(data, manifest.id, plan.now, plan.keep)
        finally:
            shutil.rmtree(data.scratch, ignore_errors=True)
        outbox.summary = summary = _summary(plan, manifest, bool(new), failures, started)
        if manifest.clock_trouble:
            log.warning(manifest.clock_trouble)
        if plan.strict:
            refuse_rejects(manifest.row_counts["rejects"], summary.first_rejects)
        if summary.failures:
            raise PartlyFailed("\n".join(summary.failures.values()), summary)
    return summary


def _summary(plan: Plan, manifest: Manifest, is_new: bool, failures: dict[str, str], started: float) -> Summary:
    before = plan.published.manifest if plan.published else None
    counts, counts_before = manifest.row_counts, before.row_counts if before else {}
    rejects, projects = [], None
    if any(counts[table] for table in ("rejects", "projects", "project_events")):
        with connect(plan.data.root) as db:
            rejects, projects = first_rejects(db), project_news(db, counts_before.get("project_events", 0))
    # Where nothing under a value of `--projects` can be read, that value's failure has the cause already.
    failures = failures | {
        project_part(name): unread_project(name, error)
        for name, error in (projects.unread.items() if projects else ())
        if not any(error in text for text in failures.values())
    }
    return Summary(
        snapshot=manifest.id,
        published=is_new,
        seconds=time.monotonic() - started,
        row_counts=counts,
        first_rejects=rejects,
        dropped=[setting for setting in as_typed(plan.remembered) if setting not in as_typed(plan.settings)],
        registries={source.name: source.registry for source in manifest.sources},
        projects=projects,
        failures=failures,
        changed_tables=changed_tables(before, manifest),
        new_events=max(0, counts["events"] - counts_before.get("events", 0)),
    )


@contextmanager
def recording_failure_to_start(data: DataFolder) -> Iterator[None]:
    """A build that cannot begin, as when Prefect or Dask does not answer, is recorded and told like any failure."""
    before = last_build.last_outcome(data)
    try:
        yield
    except locks.Busy:
        raise
    except Exception as error:
        if last_build.last_outcome(data) == before:
            _record_failure(data, error)
        raise


def _record_failure(data: DataFolder, error: Exception) -> None:
    try:
        with locks.writer_lock(data), notifying(data), last_build.recorded(data):
            raise error
    except Exception as raised:
        # Not even the lock could be taken.
        if raised is not error and not isinstance(raised, locks.Busy):
            last_build.mark_unrecorded(data)


@contextmanager
def _explained(folder: Path) -> Iterator[None]:
    """Turns the failures that come from the machine into messages."""
    try:
        with writing(folder):
            yield
    except duckdb.OutOfMemoryException as error:
        raise CratehouseError(f"The build ran out of memory. Allow more with --memory. ({error})") from error
    except (OSError, duckdb.IOException) as error:
        raise CratehouseError(f"A file could not be read or written: {error}") from error
