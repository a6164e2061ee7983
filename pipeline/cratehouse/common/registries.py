"""Gives a registry one name, however the URL of its index is spelled."""

import re

from cratehouse.common import crates_io
from cratehouse.common.locations import OFFICIAL

_ADDRESS = re.compile(r"(?:[\w+.-]+://)?(?:[^/]*@)?(?P<host>(?:\[[^\]]*\]|[^/:]*)(?::\d+(?=/|$))?):?/*(?P<path>[^?#]*)")


def registry_at(url: str) -> str:
    """Returns the name of the registry whose index is at `url`: `crates.io`, or else the URL's host and path."""
    place = _host_and_path(url)
    return OFFICIAL if place in map(_host_and_path, crates_io.SOURCE_IDS) else place


def _host_and_path(url: str) -> str:
    found = _ADDRESS.match(url.strip())
    assert found
    return f"{found['host'].lower()}/{found['path']}".rstrip("/").removesuffix(".git")
