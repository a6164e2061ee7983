"""Tells the address of a remote input from the path of a local one."""

import re
from collections.abc import Mapping
from typing import Any

from cratehouse.common import crates_io

# As a source, an advisory database or a dump, this word stands for the official address.
OFFICIAL = "crates.io"


def advisory_databases(settings: Mapping[str, Any]) -> list[str]:
    """The official index comes with the official databases, unless others are named. Format 2 remembers one text."""
    named = settings.get("advisories") or [each for each in settings.get("sources") or () if each == OFFICIAL]
    meanings = {OFFICIAL: [crates_io.ADVISORIES, crates_io.OSV_RECORDS]}
    names = [named] if isinstance(named, str) else named
    return [*dict.fromkeys(location for name in names for location in meanings.get(name, [name]))]


def is_remote(location: str) -> bool:
    """True for `crates.io`, for `scheme://...` and for git's `user@host:path`."""
    return location == OFFICIAL or bool(re.match(r"[A-Za-z][\w+.-]*://|[\w.-]+@[\w.-]+:", location))
