"""Runs a build: the writer lock, the log, the recorded outcome, and failures told as messages."""

import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager

import duckdb
import polars as pl

from cratehouse.errors import CratehouseError
from cratehouse.outcome import UNFINISHED, record_outcome
from cratehouse.publishing import locks
from cratehouse.request import Request
from cratehouse.stages import Build, Stage
from cratehouse.staging import RunAll
from cratehouse.summary import Summary
from cratehouse.terminal import log


@contextmanager
def building(request: Request, run_all: RunAll | None = None) -> Iterator[Build]:
    """Holds the writer lock, records the outcome, and clears up after the build however it ends."""
    data = request.data
    with _explained(), locks.writer_lock(data):
        record_outcome(data, UNFINISHED)
        try:
            with _explained(), ExitStack() as cleanup:
                yield Build(request, cleanup, run_all)
        except BaseException as error:
            record_outcome(data, str(error) or f"The build was stopped by {type(error).__name__}.")
            raise
        record_outcome(data, None)


def run_stage(stage: Stage) -> None:
    started = time.monotonic()
    with _explained():
        result = stage()
    log.info(f"{stage.__name__:<10} {result} ({time.monotonic() - started:.1f} s)")


def build_directly(request: Request) -> Summary:
    with building(request) as build:
        for stage in build.stages():
            run_stage(stage)
        return build.summary()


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
