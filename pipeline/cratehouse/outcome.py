"""How the last build ended, for `status`. It is kept outside the snapshots, since a failed build makes none."""

from contextlib import suppress
from datetime import UTC, datetime

import msgspec

from cratehouse.layout import DataFolder

UNFINISHED = "The build did not finish: it is still running, or it was killed."


class Outcome(msgspec.Struct):
    time: datetime
    error: str | None = None


def record_outcome(data: DataFolder, error: str | None) -> None:
    # A full disk must not hide the error being recorded.
    with suppress(OSError):
        draft = data.state / "last-build.draft"
        draft.write_bytes(msgspec.json.encode(Outcome(datetime.now(UTC), error)))
        draft.replace(data.state / "last-build.json")


def last_outcome(data: DataFolder) -> Outcome | None:
    with suppress(OSError, msgspec.DecodeError):
        return msgspec.json.decode((data.state / "last-build.json").read_bytes(), type=Outcome)
    return None
