"""A source that is a file or a folder of files, any of which may be an archive."""

import os
from collections.abc import Collection, Iterator
from pathlib import Path

from cratehouse.common.errors import CratehouseError
from cratehouse.parsing.document import Document
from cratehouse.sources.archives import is_tool_folder, unpack
from cratehouse.sources.base import Listing, Named, Source
from cratehouse.warehouse.layout import DataFolder


def recognise(named: Named) -> Source | None:
    return Files(named.name, named.path, named.data) if named.path.exists() else None


class Files(Source):
    kind = "files"

    def __init__(self, name: str, path: Path, data: DataFolder) -> None:
        super().__init__(name)
        self.path = path
        self.is_one_file = not path.is_dir()
        self.folder = path.parent if self.is_one_file else path
        self.own = [data.current.parent, data.state, *data.root.glob("warehouse*.duckdb*")]

    def listing(self) -> Listing:
        if self.path.is_dir():
            return dict(walk(self.path, skip=self.own))
        return {self.path.name: fingerprint(self.path.stat())}

    def read(self, units: list[str]) -> Iterator[Document]:
        for unit in units:
            with (self.folder / unit).open("rb") as stream:
                yield from unpack(unit, unit, stream)


def fingerprint(stat: os.stat_result) -> str:
    # The change time catches an edit that kept the size and restored the modification time.
    return f"{stat.st_size} {stat.st_mtime_ns} {stat.st_ctime_ns}"


def walk(folder: Path, skip: Collection[Path] = (), follow_links: bool = True) -> Iterator[tuple[str, str]]:
    """Yields the relative path of each file below `folder`, with a text that changes when the file is modified.

    No folder is entered twice.
    """
    seen = {_identity(path.stat()) for path in (folder, *skip) if path.exists()}
    pending = [(str(folder), "")]
    while pending:
        location, prefix = pending.pop()
        with os.scandir(location) as scan:
            entries = sorted(scan, key=lambda entry: entry.name)
        for entry in entries:
            if is_tool_folder(entry.name):
                continue
            # Editors mark an open file with a hidden link that leads nowhere.
            if entry.is_symlink() and (not follow_links or (entry.name[0] == "." and not Path(entry).exists())):
                continue
            if not entry.name.isascii() and entry.name.encode(errors="replace").decode() != entry.name:
                raise CratehouseError(f"The name of {entry.path} is not UTF-8. Rename it.")
            stat = entry.stat()
            if _identity(stat) in seen:
                continue
            if entry.is_dir():
                seen.add(_identity(stat))
                pending.append((entry.path, f"{prefix}{entry.name}/"))
            elif entry.is_file():
                yield prefix + entry.name, fingerprint(stat)


def _identity(stat: os.stat_result) -> tuple[int, int]:
    return stat.st_dev, stat.st_ino
