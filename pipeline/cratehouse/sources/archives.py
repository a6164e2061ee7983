"""Streams the files inside tar and zip archives and compressed files, which are recognised by content."""

import bz2
import gzip
import io
import lzma
import tarfile
import zipfile
import zlib
from collections.abc import Callable, Iterator
from math import inf
from typing import IO, Any

import pyarrow as pa

from cratehouse.common.errors import CratehouseError
from cratehouse.common.streams import ChunkStream
from cratehouse.parsing.document import Document
from cratehouse.sources.cache_files import is_cache_file, read_cache_file

_TOOL_FOLDERS = frozenset({".git", ".github", ".hg", ".svn", "__MACOSX"})
_DAMAGE = (OSError, EOFError, tarfile.TarError, zipfile.BadZipFile, zlib.error, lzma.LZMAError)
_DECOMPRESSORS: dict[bytes, Callable[[IO[bytes]], Any]] = {
    b"\x1f\x8b": lambda stream: gzip.GzipFile(fileobj=stream),
    # Arrow's reader fails on a frame that is cut short, where the zstandard package just stops.
    **dict.fromkeys(
        (b"\x28\xb5\x2f\xfd", b"\x50\x2a\x4d\x18"),
        lambda stream: pa.input_stream(stream, compression="zstd", buffer_size=1 << 20),
    ),
    b"\xfd7zXZ\x00": lzma.LZMAFile,
    **{b"BZh%d1AY&SY" % level: bz2.BZ2File for level in range(1, 10)},
}
_COMPRESSED = tuple(_DECOMPRESSORS)
ZIP_MAGIC = (b"PK\x03\x04", b"PK\x05\x06")
_PACKED = (*_COMPRESSED, *ZIP_MAGIC)
_MOST_LAYERS = 4
_TOO_DEEP = f"packed in more than {_MOST_LAYERS} layers of archives and compression"
_SMALL = 8 << 20


def is_tool_folder(name: str) -> bool:
    return name in _TOOL_FOLDERS


def unpack(unit: str, path: str, stream: IO[bytes], depth: int = 0, most_bytes: float = inf) -> Iterator[Document]:
    """Yields the plain files in `stream`: the file itself, or an archive's members as `path/member`.

    A compressed stream that holds more than `most_bytes` is refused as soon as that many have been read.
    """
    if path.endswith(".crate"):  # A package is a tar.gz, and holds no index record.
        return
    head = stream.read(tarfile.BLOCKSIZE)
    is_tar = head[257:262] == b"ustar"
    is_packed = is_tar or head.startswith(_PACKED)
    if stream.seekable():
        stream.seek(0)
    else:
        stream = _buffered(path, head, stream)
    if is_cache_file(head) and not is_packed:
        yield read_cache_file(unit, path, stream)
        return
    if depth == _MOST_LAYERS or not is_packed:
        yield Document(unit, path, stream, _TOO_DEEP if is_packed else None)
        return
    try:
        if is_tar or not head.startswith(_COMPRESSED):
            for name, member in _tar_members(stream) if is_tar else _zip_members(path, stream):
                if _TOOL_FOLDERS.isdisjoint(name.split("/")):
                    yield from unpack(unit, f"{path}/{name.removeprefix('./')}", member, depth + 1, most_bytes)
        else:
            decompress = next(how for magic, how in _DECOMPRESSORS.items() if head.startswith(magic))
            yield from unpack(unit, path, _buffered(path, b"", decompress(stream), most_bytes), depth + 1, most_bytes)
    except _DAMAGE as error:
        raise _damaged(path, error) from error


def _tar_members(stream: IO[bytes]) -> Iterator[tuple[str, IO[bytes]]]:
    forward: Any = _Forward(stream)
    with tarfile.open(fileobj=forward, mode="r:", errors="replace") as tar:
        while member := tar.next():
            tar.members.clear()  # type: ignore[attr-defined]  # tarfile keeps every header, 0.1 GB for the real index.
            if member.isfile() and member.size <= _SMALL and not member.issparse():
                content = forward.read(member.size)
                if len(content) < member.size:
                    raise EOFError(f"it ends inside {member.name}")
                yield member.name, io.BytesIO(content)
            elif member.isfile():
                yield member.name, _buffered(member.name, b"", tar.extractfile(member))
    # tarfile takes a missing or broken header for the end of the archive. Only a block of zeros marks the end.
    if forward.last_read != bytes(tarfile.BLOCKSIZE):
        # Parsing the block again raises the cause, such as a bad checksum.
        header = tarfile.TarInfo.frombuf(forward.last_read, "utf-8", "replace")
        raise tarfile.ReadError(f"the header of {header.name} is broken")
    # A compressed stream's checksum comes after the archive's end.
    while rest := stream.read(1 << 20):
        if rest.strip(b"\0"):
            raise tarfile.ReadError("data follows its end marker")


def _zip_members(path: str, stream: IO[bytes]) -> Iterator[tuple[str, IO[bytes]]]:
    if not stream.seekable():
        raise CratehouseError(f"{path} is a zip file, which cannot be read from inside another archive. Take it out.")
    with zipfile.ZipFile(stream) as archive:
        for member in archive.infolist():
            name = member.filename.replace("\\", "/")  # As Windows PowerShell 5 writes them.
            if name.endswith("/"):
                continue
            try:
                content = archive.open(member)
            except RuntimeError as error:  # It is encrypted, or its compression is unknown.
                raise zipfile.BadZipFile(str(error)) from error
            with content:
                yield name, _buffered(name, b"", content)


class _Forward:
    """Wraps a stream so that tarfile can seek ahead in it. tarfile's stream mode copies its buffer on every read."""

    def __init__(self, stream: IO[bytes]) -> None:
        self.stream, self.position, self.last_read = stream, 0, b""

    def read(self, size: int) -> bytes:
        self.last_read = self.stream.read(size)
        self.position += len(self.last_read)
        return self.last_read

    def tell(self) -> int:
        return self.position

    def seek(self, position: int) -> None:
        while self.position < position and self.read(min(position - self.position, 1 << 20)):
            pass

    def seekable(self) -> bool:
        return True


def _buffered(path: str, head: bytes, stream: Any, most_bytes: float = inf) -> IO[bytes]:
    """Returns a buffered stream of `head` followed by `stream`. A failed read is reported as damage to `path`."""

    def chunks() -> Iterator[bytes]:
        try:
            yield head
            size = 0
            while chunk := stream.read(1 << 20):
                if (size := size + len(chunk)) > most_bytes:
                    raise CratehouseError(
                        f"{path} has more than {most_bytes / 2**20:.0f} MiB when unpacked. Unpack it."
                    )
                yield chunk
        except _DAMAGE as error:
            raise _damaged(path, error) from error

    return io.BufferedReader(ChunkStream(chunks()), 1 << 20)


def _damaged(path: str, error: Exception) -> CratehouseError:
    return CratehouseError(f"{path} is truncated or damaged: {error}. Fetch or pack it again.")
