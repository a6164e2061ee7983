"""Parses times and lengths of time as a user types them, such as `2025-01-31`, `90m` or `7d`."""

import re
from contextlib import suppress
from datetime import UTC, datetime, timedelta

from cratehouse.common.errors import CratehouseError

_UNITS = {"s": "seconds", "m": "minutes", "h": "hours", "d": "days", "w": "weeks"}


def parse_duration(text: str) -> timedelta:
    found = re.fullmatch(r"([0-9]{1,7}) ?([a-z]+)", text.strip())
    unit = found and _UNITS.get(found[2][0])
    if not (found and unit and found[2] in (unit[0], unit[:-1], unit)):
        raise CratehouseError(f"{text!r} is not a duration. Write it like 90m, 12h, 7d or 2w.")
    return timedelta(**{unit: int(found[1])})


def parse_time(text: str) -> datetime:
    """Returns a time in UTC, without a zone. A text that names no zone is in UTC."""
    try:
        time = datetime.fromisoformat(text)
        return time.astimezone(UTC).replace(tzinfo=None) if time.tzinfo else time
    except (ValueError, OverflowError):
        raise CratehouseError(f"{text!r} is not a time. Write it like 2025-01-31 or 2025-01-31T12:00:00Z.") from None


def parse_since(text: str) -> datetime:
    """Returns a time as `parse_time` does, or for a duration the time that long ago."""
    with suppress(CratehouseError, OverflowError):
        return datetime.now(UTC).replace(tzinfo=None, microsecond=0) - parse_duration(text)
    with suppress(CratehouseError):
        return parse_time(text)
    raise CratehouseError(f"{text!r} is no time and no duration. Write it like 2025-01-31T12:00, 12h or 7d.")
