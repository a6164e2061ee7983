"""Runs a build from start to end: takes the writer lock, runs the stages, and records how it ended."""

import shutil
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager

import duckdb
import polars as pl

from cratehouse.builder.guards import refuse_rejects
from cratehouse.builder.options import BuildOptions, as_typed
from cratehouse.builder.plan import make_plan
from cratehouse.builder.sequence import Arguments, Result, RunStage, run_stages
from cratehouse.builder.summary import Summary, first_rejects
from cratehouse.common.errors import CratehouseError
from cratehouse.common.parallel import RunAll
from cratehouse.common.terminal import log
from cratehouse.connection import connect
from cratehouse.warehouse import last_build, locks


def run_directly(
    stage: Callable[Arguments, tuple[Result, str]], /, *args: Arguments.args, **kwargs: Arguments.kwargs
) -> Result:
    started = time.monotonic()
    with _explained():
        result, line = stage(*args, **kwargs)
    log.info(f"{stage.__name__:<10} {line} ({time.monotonic() - started:.1f} s)")
    return result


def run_build(options: BuildOptions, run: RunStage = run_directly, run_all: RunAll | None = None) -> Summary:
    started, data = time.monotonic(), options.folder
    with _explained(), locks.writer_lock(data), last_build.recorded(data), _explained():
        try:
            plan = make_plan(options, run_all)
            new = run_stages(plan, run)
        finally:
            shutil.rmtree(data.scratch, ignore_errors=True)
        manifest = new or (plan.published and plan.published.manifest)
        assert manifest
        rejects = []
        if manifest.row_counts["rejects"]:
            with connect(data.root) as db:
                rejects = first_rejects(db)
        if options.strict:
            refuse_rejects(manifest.row_counts["rejects"], rejects)
    dropped = [setting for setting in as_typed(plan.remembered) if setting not in as_typed(plan.settings)]
    return Summary(manifest.id, bool(new), time.monotonic() - started, manifest.row_counts, rejects, dropped)


@contextmanager
def _explained() -> Iterator[None]:
    """Turns the failures that come from the machine into messages."""
    try:
        yield
    except duckdb.OutOfMemoryException as error:
        raise CratehouseError(f"The build ran out of memory. Allow more with --memory. ({error})") from error
    except (OSError, duckdb.Error, pl.exceptions.PolarsError) as error:
        if "No space left" in str(error):
            raise CratehouseError(f"The disk is full. Free some space and build again. ({error})") from error
        if isinstance(error, OSError | duckdb.IOException):
            raise CratehouseError(f"A file could not be read or written: {error}") from error
        raise
