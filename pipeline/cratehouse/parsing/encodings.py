"""Turns a file's bytes into blocks of UTF-8, whatever way it was saved."""

import codecs
import struct
from collections.abc import Iterator
from functools import partial
from itertools import chain
from typing import IO

from cratehouse.common.errors import CratehouseError

BLOCK_SIZE = 8 << 20
_MARKS = {
    codecs.BOM_UTF32_LE: "utf-32",
    codecs.BOM_UTF32_BE: "utf-32",
    codecs.BOM_UTF16_LE: "utf-16",
    codecs.BOM_UTF16_BE: "utf-16",
}
_CACHE_HEADER = struct.Struct("<BI")
_KNOWN_CACHE = (3, 2)

# A lone surrogate is not valid UTF-8 either, so the record that holds it is rejected and its neighbours load.
codecs.register_error("cratehouse.damage", lambda error: ("\udcff", getattr(error, "end", 0)))


def utf8_blocks(path: str, stream: IO[bytes]) -> Iterator[bytes]:
    first = stream.read(BLOCK_SIZE)
    rest = iter(partial(stream.read, BLOCK_SIZE), b"") if len(first) == BLOCK_SIZE else iter(())
    if b"\n" not in first and b"\r" in first[:-1] and b"\0" not in first:  # Its lines end in a bare CR.
        first, rest = first.replace(b"\r", b"\n"), (block.replace(b"\r", b"\n") for block in rest)
    if first.startswith(b'{"'):
        return chain([first], rest)
    if _is_cache_file(first):
        return iter([_cache_lines(path, b"".join(chain([first], rest)))])
    for mark, encoding in _MARKS.items():
        if first.startswith(mark):
            texts = codecs.iterdecode(chain([first], rest), encoding, "cratehouse.damage")
            return (text.encode(errors="surrogateescape") for text in texts)
    return chain([first.removeprefix(codecs.BOM_UTF8)], rest)


def _is_cache_file(head: bytes) -> bool:
    """Cargo's cache files start with a small version number, and no text starts with such a byte."""
    return b"\x01" <= head[:1] <= b"\x08" and (b'\0{"' in head or head[2:5] == b"\0\0\0" or len(head) < 5)


def _cache_lines(path: str, content: bytes) -> bytes:
    """After the header come NUL-terminated strings: a revision, then pairs of a version and its line."""
    if len(content) >= _CACHE_HEADER.size and (found := _CACHE_HEADER.unpack_from(content)) != _KNOWN_CACHE:
        raise CratehouseError(
            f"{path} has cache version {found[0]} and index version {found[1]}, and Cratehouse reads "
            f"{_KNOWN_CACHE[0]} and {_KNOWN_CACHE[1]}. Delete the file so that Cargo fetches it again."
        )
    *strings, unterminated = content[_CACHE_HEADER.size :].split(b"\0")
    if unterminated or len(strings) % 2 == 0:
        raise CratehouseError(f"{path} in Cargo's cache is truncated. Delete it so that Cargo fetches it again.")
    return b"\n".join(strings[2::2])
