"""Tells the address of a remote input from the path of a local one."""

import re

# As a source, an advisory database or a dump, this word stands for the official address.
OFFICIAL = "crates.io"


def is_remote(location: str) -> bool:
    """True for `crates.io`, for `scheme://...` and for git's `user@host:path`."""
    return location == OFFICIAL or bool(re.match(r"[A-Za-z][\w+.-]*://|[\w.-]+@[\w.-]+:", location))
