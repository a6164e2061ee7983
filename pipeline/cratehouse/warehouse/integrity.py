"""Finds the files of a snapshot that no longer have the size or the checksum that its manifest lists."""

import hashlib
import os
from contextlib import suppress
from pathlib import Path
from typing import Literal, NamedTuple

from cratehouse.warehouse.manifest import Part, Snapshot

# Which files have their checksum compared. Sizes are always compared.
Depth = Literal["none", "modified", "all"]


class Damage(NamedTuple):
    """One Parquet file of a table that is missing, or has the wrong size or checksum."""

    table: str
    number: int
    path: Path
    problem: str

    def __str__(self) -> str:
        return f"{self.path} {self.problem}"


def find_damage(snapshot: Snapshot, depth: Depth) -> list[Damage]:
    found = []
    for entry in snapshot.manifest.entries:
        for number, part in enumerate(entry.parts):
            # Every connection checks thousands of files, and making a `Path` takes longer than the check.
            if problem := _problem(f"{snapshot.path}/{part.file}", part, depth):
                found.append(Damage(entry.name, number, snapshot.path / part.file, problem))
    return found


def is_intact(path: Path, part: Part) -> bool:
    """Whether the file at `path` has the size and the checksum that a snapshot's manifest lists in `part`."""
    return bool(part.sha256) and not _problem(str(path), part, "all")


def is_whole(path: Path) -> bool:
    """Whether a Parquet file ends in the format's mark, which a file that was cut short lacks."""
    with suppress(OSError), path.open("rb") as file:
        return file.seek(-4, os.SEEK_END) > 0 and file.read() == b"PAR1"
    return False


def checksum(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def _problem(path: str, part: Part, depth: Depth) -> str | None:
    try:
        stat = os.stat(path)  # noqa: PTH116
    except FileNotFoundError:
        return "is missing"
    if not part.sha256:
        return None if is_whole(Path(path)) else "is cut short"
    if stat.st_size != part.size:
        return f"has {stat.st_size:,} bytes instead of {part.size:,}"
    is_suspect = depth == "all" or (depth == "modified" and stat.st_mtime_ns != part.modified_ns)
    return "has a wrong checksum" if is_suspect and checksum(Path(path)) != part.sha256 else None
