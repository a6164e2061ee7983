"""Records how the last build ended, for `status` and `audit`.

The record lies outside the snapshots, because a failed build makes no snapshot.
"""

from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from datetime import UTC, datetime
from pathlib import Path

import msgspec
from msgspec.structs import replace

from cratehouse.common.clock import is_in_the_future
from cratehouse.warehouse import locks
from cratehouse.warehouse.layout import DataFolder
from cratehouse.warehouse.manifest import Manifest

_UNRECORDED = "A build could not record how it ended, most likely because the disk is full."


class Outcome(msgspec.Struct):
    """When and how a build ended, and when a build last succeeded and last read the index."""

    time: datetime
    error: str | None = None
    # The end of the last successful build before this one.
    succeeded_before: datetime | None = None
    has_ended: bool = True
    # The error of the previous build. It is set only while this build has not ended.
    error_before: str | None = None
    # The start of the last build that read the index and brought the tables up to date, even if a part of it failed.
    read_at: datetime | None = None
    # Whether the last build that ended read the index and brought the tables up to date.
    has_read: bool = False

    @property
    def last_success(self) -> datetime | None:
        """Returns when the last successful build ended, which is this one unless it failed."""
        return self.succeeded_before if self.error else self.time


@contextmanager
def recorded(data: DataFolder) -> Iterator[Callable[[], None]]:
    """Records that a build is running, and afterwards how it ended.

    Yields a function for the build to call once it has read the sources and brought the tables up to date.
    """
    began, before = datetime.now(UTC), last_outcome(data)
    outcome = _following(before, began)
    running = replace(
        outcome, error="The build did not finish: it is still running, or it was killed.", has_ended=False
    )
    if before:
        running = replace(running, error_before=before.error, has_read=before.has_ended and before.has_read)
    save(data, running)

    def note_read() -> None:
        outcome.read_at, outcome.has_read = began, True

    try:
        yield note_read
    except BaseException as error:
        outcome.error = cause_of(error)
        raise
    finally:
        save(data, replace(outcome, time=datetime.now(UTC)))


def cause_of(error: BaseException) -> str:
    """Returns the text by which an exception is reported as the cause of a failed build."""
    if isinstance(error, Exception):
        return str(error) or type(error).__name__
    return f"The build was cancelled or stopped ({type(error).__name__})."


def last_outcome(data: DataFolder) -> Outcome | None:
    """Reads the record of the last build, which may still be running. Returns None if there is no record."""
    with suppress(OSError, msgspec.DecodeError):
        return msgspec.json.decode(_path(data).read_bytes(), type=Outcome)
    with suppress(OSError):
        # Renaming a file sets this time.
        time, before = datetime.fromtimestamp(_outdated_path(data).stat().st_ctime, UTC), None
        with suppress(msgspec.DecodeError):
            before = msgspec.json.decode(_outdated_path(data).read_bytes(), type=Outcome)
        return replace(_following(before, time), error=_UNRECORDED)
    return None


def last_ended(data: DataFolder) -> Outcome | None:
    """Returns the outcome of the last build that is no longer running. A build that was killed counts as failed."""
    outcome = last_outcome(data)
    if outcome and not outcome.has_ended:
        if locks.is_building(data):
            if not (outcome.error_before or outcome.succeeded_before):
                return None
            return replace(outcome, error=outcome.error_before, time=outcome.succeeded_before or outcome.time)
        # It was killed, unless it has ended just now.
        outcome = last_outcome(data) or outcome
    return outcome and replace(outcome, has_read=outcome.has_ended and outcome.has_read)


def last_read(outcome: Outcome | None, published: Manifest) -> datetime | None:
    """Returns when a build last read the sources, given the outcome of the last one.

    That may be later than the published snapshot, because a build that finds no change makes no snapshot.
    """
    times = [published.read_at or published.created_at, outcome and (outcome.read_at or outcome.last_success)]
    return max((time for time in times if time and not is_in_the_future(time)), default=None)


def save(data: DataFolder, outcome: Outcome | None) -> None:
    """Makes `outcome` the record of the last build. None leaves no record."""
    # A full disk must not hide the error being recorded.
    try:
        if outcome:
            draft = data.state / "last-build.draft"
            draft.write_bytes(msgspec.json.encode(outcome))
            draft.replace(_path(data))
        else:
            _path(data).unlink(missing_ok=True)
        _outdated_path(data).unlink(missing_ok=True)
    except OSError:
        mark_unrecorded(data)


def mark_unrecorded(data: DataFolder) -> None:
    """Marks that a build could not save how it ended, so that the previous build's outcome is not taken for its own.

    It only renames the file with the previous outcome, which works even on a full disk.
    """
    with suppress(OSError):
        if _path(data).exists():
            _path(data).replace(_outdated_path(data))
        else:
            _outdated_path(data).touch()


def _following(before: Outcome | None, time: datetime) -> Outcome:
    """Starts the record of a new build, with the times of the last success and the last read taken from `before`."""
    return Outcome(time, succeeded_before=before.last_success, read_at=before.read_at) if before else Outcome(time)


def _path(data: DataFolder) -> Path:
    return data.state / "last-build.json"


def _outdated_path(data: DataFolder) -> Path:
    return data.state / "last-build.outdated.json"
