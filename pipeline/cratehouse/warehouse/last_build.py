"""How the last build ended, for `status`. It is kept outside the snapshots, since a failed build makes none."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from datetime import UTC, datetime

import msgspec

from cratehouse.warehouse.layout import DataFolder


class Outcome(msgspec.Struct):
    time: datetime
    error: str | None = None
    # When the last build before this one that succeeded ended.
    succeeded_before: datetime | None = None
    has_ended: bool = True
    # While a build has not ended, the error of the one before it.
    error_before: str | None = None

    @property
    def last_success(self) -> datetime | None:
        return self.succeeded_before if self.error else self.time


@contextmanager
def recorded(data: DataFolder) -> Iterator[None]:
    before = last_outcome(data)
    succeeded_at, error_before = (before.last_success, before.error) if before else (None, None)
    unfinished = "The build did not finish: it is still running, or it was killed."
    _record(data, Outcome(datetime.now(UTC), unfinished, succeeded_at, has_ended=False, error_before=error_before))
    try:
        yield
    except BaseException as error:
        _record(data, Outcome(datetime.now(UTC), cause_of(error), succeeded_at))
        raise
    _record(data, Outcome(datetime.now(UTC), None, succeeded_at))


def cause_of(error: BaseException) -> str:
    if isinstance(error, Exception):
        return str(error) or type(error).__name__
    return f"The build was cancelled or stopped ({type(error).__name__})."


def last_outcome(data: DataFolder) -> Outcome | None:
    with suppress(OSError, msgspec.DecodeError):
        return msgspec.json.decode((data.state / "last-build.json").read_bytes(), type=Outcome)
    return None


def _record(data: DataFolder, outcome: Outcome) -> None:
    # A full disk must not hide the error being recorded.
    with suppress(OSError):
        draft = data.state / "last-build.draft"
        draft.write_bytes(msgspec.json.encode(outcome))
        draft.replace(data.state / "last-build.json")
