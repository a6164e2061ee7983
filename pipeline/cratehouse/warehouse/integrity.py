"""Lists a snapshot's files with their sizes and checksums, and finds those that are no longer what was listed."""

import hashlib
import os
from contextlib import suppress
from pathlib import Path
from typing import Literal, NamedTuple

from msgspec.structs import replace

from cratehouse.common.errors import WriteError
from cratehouse.common.parallel import cores, threaded
from cratehouse.warehouse.layout import parts
from cratehouse.warehouse.manifest import Entry, Part, Snapshot

# Which files have their checksum compared. Sizes are always compared.
Depth = Literal["none", "modified", "all"]


class Damage(NamedTuple):
    table: str
    number: int
    path: Path
    problem: str

    def __str__(self) -> str:
        return f"{self.path} {self.problem}"


def with_parts(entries: list[Entry], staged: Path, previous: Snapshot | None) -> list[Entry]:
    """Adds each table's files to its entry. A file that is shared with the `previous` snapshot is not read again."""
    known = {}
    if previous:
        for part in (part for entry in previous.manifest.entries for part in entry.parts):
            with suppress(FileNotFoundError):
                known[(previous.path / part.file).stat().st_ino, part.size, part.modified_ns] = part

    def describe(path: Path) -> Part:
        stat = path.stat()
        if shared := known.get((stat.st_ino, stat.st_size, stat.st_mtime_ns)):
            return replace(shared, file=str(path.relative_to(staged)))
        if not is_whole(path):
            raise WriteError(f"Cannot write {path}: only a part of it reached the disk. Check the free space.")
        return Part(str(path.relative_to(staged)), stat.st_size, checksum(path), stat.st_mtime_ns)

    files = {entry.name: parts(staged, entry.name) for entry in entries if entry.kind == "table"}
    paths = [path for each in files.values() for path in each]
    described = dict(zip(paths, threaded(describe, paths, cores()), strict=True))
    return [replace(entry, parts=[described[path] for path in files.get(entry.name, ())]) for entry in entries]


def find_damage(snapshot: Snapshot, depth: Depth) -> list[Damage]:
    found = []
    for entry in snapshot.manifest.entries:
        for number, part in enumerate(entry.parts):
            path = snapshot.path / part.file
            if problem := _problem(path, part, depth):
                found.append(Damage(entry.name, number, path, problem))
    return found


def is_intact(path: Path, part: Part) -> bool:
    return bool(part.sha256) and not _problem(path, part, "all")


def is_whole(path: Path) -> bool:
    """A Parquet file ends in a mark, which one that was cut short lacks."""
    with suppress(OSError), path.open("rb") as file:
        return file.seek(-4, os.SEEK_END) > 0 and file.read() == b"PAR1"
    return False


def checksum(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def _problem(path: Path, part: Part, depth: Depth) -> str | None:
    try:
        stat = path.stat()
    except FileNotFoundError:
        return "is missing"
    if not part.sha256:
        return None if is_whole(path) else "is cut short"
    if stat.st_size != part.size:
        return f"has {stat.st_size:,} bytes instead of {part.size:,}"
    is_suspect = depth == "all" or (depth == "modified" and stat.st_mtime_ns != part.modified_ns)
    return "has a wrong checksum" if is_suspect and checksum(path) != part.sha256 else None
