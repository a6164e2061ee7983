"""What goes around the tasks of a build: its lock, the record of how it ended, its summary and its notifications."""

import shutil
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext
from pathlib import Path

import duckdb

from cratehouse.builder.guards import refuse_rejects
from cratehouse.builder.notifying.outbox import Outbox, notifying
from cratehouse.builder.options import BuildOptions, kept_for
from cratehouse.builder.run import Run
from cratehouse.builder.summarizing import summary_of
from cratehouse.builder.summary import PartlyFailed, Summary
from cratehouse.builder.working_copy import WorkingCopy
from cratehouse.common.errors import CratehouseError
from cratehouse.common.files import writing
from cratehouse.common.parallel import quick_turns
from cratehouse.common.terminal import log
from cratehouse.upgrading.formats import move_files
from cratehouse.warehouse import last_build, locks, retention
from cratehouse.warehouse.layout import DataFolder


def run_locked(pipeline: Callable[[Run], None], options: BuildOptions) -> Summary:
    """Runs the tasks of a build, holding the lock that keeps other builds out of the data folder.

    Raises `PartlyFailed` if the build had to go on without an input, a project, or one of the user's models or tests.
    """
    started, data = time.monotonic(), options.folder
    with (
        explained(data.root),
        recording_failure_to_start(data),
        _locked_and_recorded(data) as (outbox, note_read, working_copy),
        explained(data.root),
        quick_turns(),
    ):
        try:
            if working_copy:
                working_copy.download()
            pipeline(run := Run(options, working_copy))
            assert run.manifest
            note_read()
            # For a warehouse in a store, `--keep` applies there, and not to the cache.
            retention.prune(data, run.manifest.id, run.now, kept_for(None if data.url else run.settings.get("keep")))
        finally:
            shutil.rmtree(data.scratch, ignore_errors=True)
        outbox.summary = summary = summary_of(run, time.monotonic() - started)
        if run.manifest.clock_trouble:
            log.warning(run.manifest.clock_trouble)
        if options.strict:
            refuse_rejects(summary.row_counts["rejects"], summary.first_rejects)
        if summary.failures:
            raise PartlyFailed("\n".join(summary.failures.values()), summary)
    return summary


@contextmanager
def _locked_and_recorded(data: DataFolder) -> Iterator[tuple[Outbox, Callable[[], None], WorkingCopy | None]]:
    """Keeps other builds out of the data folder during the block, and then saves and notifies how the block ended.

    Yields the build's pending notifications, a function to call once the tables are up to date with the sources, and
    the data folder's connection with its store, if it has one.
    """
    with locks.writer_lock(data):
        move_files(data)
        working_copy = WorkingCopy(data) if data.url else None
        with (
            notifying(data, working_copy) as outbox,
            working_copy.recording() if working_copy else nullcontext(),
            last_build.recorded(data) as note_read,
        ):
            yield outbox, note_read, working_copy


@contextmanager
def recording_failure_to_start(data: DataFolder) -> Iterator[None]:
    """Records and reports a build that cannot begin, as when Prefect does not answer, like any failed build."""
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
        with _locked_and_recorded(data):
            raise error
    except Exception as raised:
        # Not even the lock could be taken.
        if raised is not error and not isinstance(raised, locks.Busy):
            last_build.mark_unrecorded(data)


@contextmanager
def explained(folder: Path) -> Iterator[None]:
    """Turns a failure of the machine, such as a full disk or too little memory, into a message."""
    try:
        with writing(folder):
            yield
    except duckdb.OutOfMemoryException as error:
        raise CratehouseError(f"The build ran out of memory. Allow more with --memory. ({error})") from error
    except (OSError, duckdb.IOException) as error:
        raise CratehouseError(f"A file could not be read or written: {error}") from error
