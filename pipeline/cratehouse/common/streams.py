"""Lets a library that wants a file read from an iterator of bytes."""

import io
from collections.abc import Iterable
from typing import Any


class ChunkStream(io.RawIOBase):
    """A readable binary file whose content comes from an iterator of byte strings."""

    def __init__(self, chunks: Iterable[bytes]) -> None:
        self.chunks, self.rest = filter(None, chunks), memoryview(b"")

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        rest = self.rest or memoryview(next(self.chunks, b""))
        size = min(len(buffer), len(rest))
        buffer[:size], self.rest = rest[:size], rest[size:]
        return size
