"""Reads the binary files in which Cargo caches a crate's index lines."""

import io
import struct
from typing import IO

from cratehouse.common.errors import CratehouseError
from cratehouse.parsing.document import Document

_HEADER = struct.Struct("<BI")
_KNOWN_VERSIONS = (3, 2)


def is_cache_file(head: bytes) -> bool:
    """Whether a file that begins with `head` is one of Cargo's index cache files, of any version.

    Such a file starts with its format's version in one byte, usually followed by the index's version in four bytes.
    Both are small numbers, so they give control characters that no text file starts with.
    """
    has_both_versions = head[2:5] == b"\0\0\0"
    if b"\x01" <= head[:1] <= b"\x08":
        return has_both_versions or b'\0{"' in head or len(head) < _HEADER.size
    return has_both_versions and 0 not in head[:2] and not head.startswith(b"{")


def read_cache_file(unit: str, path: str, stream: IO[bytes]) -> Document:
    """Returns the index lines in one of Cargo's cache files.

    After the header come NUL-terminated strings: a revision, then pairs of a version and its line.
    """
    content = stream.read()
    if len(content) >= _HEADER.size and (found := _HEADER.unpack_from(content)) != _KNOWN_VERSIONS:
        problem = f"it has cache version {found[0]} and index version {found[1]}, and Cratehouse reads 3 and 2"
        return Document(unit, path, io.BytesIO(content), problem)
    *strings, unterminated = content[_HEADER.size :].split(b"\0")
    if unterminated or len(strings) % 2 == 0:
        raise CratehouseError(f"{path} in Cargo's cache is truncated. Delete it so that Cargo fetches it again.")
    return Document(unit, path, io.BytesIO(b"\n".join(strings[2::2])))
