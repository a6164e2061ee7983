"""Parses lengths of time as a user types them, such as `90m` or `7d`."""

import re
from datetime import timedelta

from cratehouse.common.errors import CratehouseError

_UNITS = {"s": "seconds", "m": "minutes", "h": "hours", "d": "days", "w": "weeks"}


def parse_duration(text: str) -> timedelta:
    found = re.fullmatch(r"([0-9]{1,7}) ?([a-z]+)", text.strip())
    unit = found and _UNITS.get(found[2][0])
    if not (found and unit and found[2] in (unit[0], unit[:-1], unit)):
        raise CratehouseError(f"{text!r} is not a duration. Write it like 90m, 12h, 7d or 2w.")
    return timedelta(**{unit: int(found[1])})
