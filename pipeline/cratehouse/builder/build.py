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
from cratehouse.builder.summary import PartlyFailed, Summary, first_rejects, project_news
from cratehouse.common.errors import CratehouseError
from cratehouse.common.files import writing
from cratehouse.common.parallel import RunAll
from cratehouse.common.terminal import log
from cratehouse.connection import connect
from cratehouse.warehouse import last_build, locks, retention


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
        locks.writer_lock(data),
        notifying(data),
        last_build.recorded(data),
        _explained(data.root),
    ):
        try:
            plan = make_plan(options, run_all)
            new, failures = run_stages(plan, run)
            manifest = new or (plan.published and plan.published.manifest)
            assert manifest
            retention.prune(data, manifest.id)
        finally:
            shutil.rmtree(data.scratch, ignore_errors=True)
        rejects, projects = [], None
        if manifest.row_counts["rejects"] or manifest.row_counts["projects"]:
            events_before = plan.published.manifest.row_counts.get("project_events", 0) if plan.published else 0
            with connect(data.root) as db:
                rejects, projects = first_rejects(db), project_news(db, events_before)
        if options.strict:
            refuse_rejects(manifest.row_counts["rejects"], rejects)
        dropped = [setting for setting in as_typed(plan.remembered) if setting not in as_typed(plan.settings)]
        registries = {source.name: source.registry for source in manifest.sources}
        seconds = time.monotonic() - started
        summary = Summary(manifest.id, bool(new), seconds, manifest.row_counts, rejects, dropped, registries, projects)
        if failures:
            raise PartlyFailed("\n".join(failures), summary)
    return summary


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
