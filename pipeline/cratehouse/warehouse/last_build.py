"""How the last build ended, for `status`. It is kept outside the snapshots, since a failed build makes none."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from datetime import UTC, datetime

import msgspec

from cratehouse.warehouse.layout import DataFolder


class Outcome(msgspec.Struct):
    time: datetime
    error: str | None = None


@contextmanager
def recorded(data: DataFolder) -> Iterator[None]:
    _record(data, "The build did not finish: it is still running, or it was killed.")
    try:
        yield
    except BaseException as error:
        _record(data, str(error) or f"The build was stopped by {type(error).__name__}.")
        raise
    _record(data, None)


def last_outcome(data: DataFolder) -> Outcome | None:
    with suppress(OSError, msgspec.DecodeError):
        return msgspec.json.decode((data.state / "last-build.json").read_bytes(), type=Outcome)
    return None


def _record(data: DataFolder, error: str | None) -> None:
    # A full disk must not hide the error being recorded.
    with suppress(OSError):
        draft = data.state / "last-build.draft"
        draft.write_bytes(msgspec.json.encode(Outcome(datetime.now(UTC), error)))
        draft.replace(data.state / "last-build.json")
