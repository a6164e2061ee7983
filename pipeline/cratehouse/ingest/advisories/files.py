"""Finds the files of one advisory database: in a folder, a git repository, an archive, or an archive at a URL."""

import hashlib
import io
import re
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager
from functools import partial
from typing import IO, NamedTuple
from urllib.parse import urlsplit

from cratehouse.common.errors import CratehouseError
from cratehouse.common.locations import is_remote
from cratehouse.parsing.advisory import LARGEST
from cratehouse.sources import open_source
from cratehouse.sources.archives import ZIP_MAGIC, unpack
from cratehouse.sources.base import Named, Source
from cratehouse.sources.download import download, remote_fingerprint
from cratehouse.sources.files import fingerprint
from cratehouse.warehouse.layout import DataFolder

# The limits of an archive. RustSec's 1,206 OSV records are 3 MB of text.
MOST_PACKED, MOST_UNPACKED, MOST_FILES = 64 << 20, 128 << 20, 50_000

# `rust/` holds advisories too, but they are about the toolchain.
_RUSTSEC_PATH = re.compile(r"(?:^|/)crates/(?P<crate>[^/]+)/[^/.][^/]*$")
_OSV_PATH = re.compile(r"(?:^|/)[^/.][^/]*\.json$", re.IGNORECASE)
_DOWNLOAD = re.compile(r"\.(zip|tar|tgz|gz|bz2|xz|zst|json)$", re.IGNORECASE)
_ZIP_ENTRY = b"PK\x01\x02"


class File(NamedTuple):
    """One file of an advisory database."""

    path: str
    # The crate in whose folder a file of RustSec's format lies. None for an OSV record.
    crate: str | None
    content: bytes


class Found(NamedTuple):
    """An advisory database that was found but not read yet.

    It has a function that yields its files and, if one can be had, a fingerprint: a text that changes whenever the
    files do.
    """

    # A text that changes with the files, found without reading them. None where a server cannot tell.
    fingerprint: str | None
    files: Callable[[], Iterator[File]]


def find_files(location: str, data: DataFolder) -> Found:
    if location.startswith(("http://", "https://")) and _DOWNLOAD.search(urlsplit(location).path):
        version = remote_fingerprint(location)
        return Found(
            _digest(location, version) if version else None,
            partial(_unpacked, location, urlsplit(location).path, partial(download, location)),
        )
    named = Named(location, data)
    if not is_remote(location) and named.path.is_file():
        return Found(
            _digest(location, fingerprint(named.path.stat())),
            partial(_unpacked, str(named.path), str(named.path), lambda: named.path.open("rb")),
        )
    source = open_source(named, ("git", "files"), "advisory database", " given to --advisories")
    source.update(None)
    listing = {unit: version for unit, version in sorted(source.listing().items()) if _is_advisory(unit)}
    return Found(_digest(location, listing), partial(_listed, source, list(listing)))


def _listed(source: Source, units: list[str]) -> Iterator[File]:
    for document in source.read(units):
        yield _file(document.path, document.stream.read(LARGEST + 1))


def _unpacked(location: str, path: str, open_file: Callable[[], AbstractContextManager[IO[bytes]]]) -> Iterator[File]:
    """Yields the advisory files in an archive, or the file itself if it is no archive. Errors call it `location`."""

    def refuse(limit: str) -> CratehouseError:
        return CratehouseError(f"{location} has more than {limit}. Name the records of crates.io alone, or unpack it.")

    with open_file() as stream:
        packed = stream.read(MOST_PACKED + 1)
    if len(packed) > MOST_PACKED:
        raise refuse(f"{MOST_PACKED >> 20} MiB")
    # zipfile makes an object of every entry before it gives the first.
    if packed.startswith(ZIP_MAGIC) and packed.count(_ZIP_ENTRY) > MOST_FILES:
        raise refuse(f"{MOST_FILES:,} files")
    name, room = path.rpartition("/")[2], MOST_UNPACKED
    for count, document in enumerate(unpack(name, name, io.BytesIO(packed), most_bytes=MOST_UNPACKED), 1):
        content = document.stream.read(LARGEST + 1)
        room -= len(content)
        while room >= 0 and (rest := document.stream.read(LARGEST)):
            room -= len(rest)
        if room < 0 or count > MOST_FILES:
            raise refuse(f"{MOST_UNPACKED >> 20} MiB when unpacked" if room < 0 else f"{MOST_FILES:,} files")
        if document.path == name or _is_advisory(document.path):
            yield _file(document.path, content)


def _is_advisory(path: str) -> bool:
    return bool(_OSV_PATH.search(path) or _RUSTSEC_PATH.search(path))


def _file(path: str, content: bytes) -> File:
    place = None if _OSV_PATH.search(path) else _RUSTSEC_PATH.search(path)
    return File(path, place["crate"] if place else None, content)


def _digest(*parts: object) -> str:
    return hashlib.sha256(repr(parts).encode()).hexdigest()
