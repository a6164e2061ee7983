"""Tells the address of a remote input from the path of a local one, and refuses an address that cannot be opened."""

import os
import re
import shutil
from collections.abc import Mapping
from contextlib import suppress
from typing import Any
from urllib.parse import urlsplit

from cratehouse.common import crates_io, credentials
from cratehouse.common.errors import CratehouseError

# As a source, an advisory database or a dump, this word stands for the official address.
OFFICIAL = "crates.io"
# As a source, this word stands for the sample in the package.
SAMPLE = "sample"
# A manifest spells the sample differently, because there `sample` is a path inside the data folder.
SAMPLE_IN_MANIFEST = "(sample)"

# The schemes of the addresses that each kind of reader opens. git's `user@host:path` counts as `ssh`.
Schemes = tuple[str, ...]
HTTP: Schemes = ("https", "http")
GIT: Schemes = (*HTTP, "ssh", "git", "file", "git+ssh", "ssh+git")
SPARSE: Schemes = ("sparse+https", "sparse+http")
STORES: Schemes = ("s3", "gs", "az", "file")

# `Path` turns `s3://bucket` into `s3:/bucket`, so one slash is enough.
_URL = re.compile(r"(?P<scheme>[A-Za-z][\w+.:-]+):/(?P<second_slash>/?)(?P<rest>.*)", re.DOTALL)


def advisory_databases(settings: Mapping[str, Any]) -> list[str]:
    """Returns the paths and URLs of the advisory databases that a build with these settings reads.

    The source `crates.io` brings the official databases, unless others are named.
    """
    named = settings.get("advisories") or [source for source in settings.get("sources") or () if source == OFFICIAL]
    meanings = {OFFICIAL: [crates_io.ADVISORIES, crates_io.OSV_RECORDS]}
    return [*dict.fromkeys(location for name in named for location in meanings.get(name, [name]))]


def is_remote(location: str) -> bool:
    """Tells whether a location is an address and not a path: `crates.io`, `scheme://...` or git's `user@host:path`."""
    return location == OFFICIAL or bool(re.match(r"[A-Za-z][\w+.-]*://|[\w.-]+@[\w.-]+:", location))


def refuse_url(location: str | os.PathLike[str], what: str, opens: Schemes = ()) -> None:
    """Raises `CratehouseError` unless `location` is a path, or a URL with one of the schemes in `opens`.

    `what` names the option in the message. Without this check, `s3://bucket` would be written to a local folder `s3:`.
    """
    text = os.fspath(location)
    if url := _URL.fullmatch(text):
        scheme, text = url["scheme"], f"{url['scheme']}://{url['rest']}"
        can_open = (
            scheme.lower() in opens
            # git opens any other scheme for which a remote helper is installed.
            or (set(GIT) <= set(opens) and shutil.which(f"git-remote-{scheme}"))
            # The client of sparse registries refuses any other `sparse+` scheme with a message of its own.
            or (set(SPARSE) <= set(opens) and scheme.startswith("sparse+"))
        )
        if can_open and url["second_slash"]:
            return
        if can_open:
            raise CratehouseError(f"{what} lacks a slash of {credentials.redact(text)}. Give it as text, with both.")
    elif text == OFFICIAL or not is_remote(text) or "ssh" in opens:
        return
    others = f", or a URL that starts with one of {', '.join(f'{name}://' for name in opens)}" if opens else ""
    raise CratehouseError(f"{what} cannot open {credentials.redact(text)}. Give a path on this machine{others}.")


def store_url(location: str | os.PathLike[str], what: str, opens: Schemes) -> str | None:
    """Returns the URL of a store in one spelling, or None if `location` is a path. `what` names the option.

    The URL is stored and shown in many places, so one with a password or a query is refused.
    """
    refuse_url(location, what, opens)
    if not (url := _URL.fullmatch(os.fspath(location))):
        return None
    text = f"{url['scheme'].lower()}://{url['rest']}".rstrip("/")
    if re.search(r"^\w+://[^/]*@|\?", text) or credentials.redact(text) != text:
        raise CratehouseError(f"{what} takes no password and no query. Set the store's usual variables instead.")
    with suppress(ValueError):
        parts = urlsplit(text)
        is_whole = not parts.netloc and parts.path if parts.scheme == "file" else parts.netloc
        if is_whole and not re.search(r"#|//|/\.\.?(/|$)", url["rest"].rstrip("/")):
            return text
    example = "file:///PATH" if text.startswith("file:") else f"{url['scheme']}://NAME/PREFIX"
    raise CratehouseError(f"{what} cannot open {os.fspath(location)}. Write it like {example}.")
