"""A source that is Cargo's local cache of an index.

A Cargo home also holds tokens, so nothing outside `registry/index` is read.
"""

import os
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path

from cratehouse.common import crates_io
from cratehouse.common.errors import CratehouseError
from cratehouse.common.index_layout import download_template
from cratehouse.common.terminal import log
from cratehouse.parsing.companions import download_address
from cratehouse.parsing.document import Document
from cratehouse.sources.archives import unpack
from cratehouse.sources.base import Listing, Named, Source
from cratehouse.sources.files import walk

_HOME_FILES = ("credentials.toml", "credentials", "config.toml", "registry/CACHEDIR.TAG")
# A folder's name ends in a hash of the index's address, which has differed between Cargo versions and processors.
_GIT_INDEX_HASHES = ("25cdd57fae9f0462", "1ecc6299db9ec823", "1285ae84e5963aae", "eae4ba8cbf2ce1c7")
_CRATES_IO_FOLDERS = ("index.crates.io-", *(f"github.com-{digest}" for digest in _GIT_INDEX_HASHES))


def recognise(named: Named) -> Source | None:
    registries = _find_registries(named.path)
    return CargoCache(named.name, named.path, registries) if registries else None


def _find_registries(path: Path) -> list[Path]:
    """Returns the folders of the cached registries if `path` is a Cargo home or lies in one, or else none."""
    if not path.is_dir():
        return []
    for folder in (path, *path.parents):
        if _is_registry(folder):
            return [folder]
    for index in (path / "registry" / "index", path / "index", path):
        if index.is_dir() and (found := sorted(filter(_is_registry, index.iterdir()))):
            return found
    has_index = (path / "registry" / "index").is_dir()
    if (path / ".package-cache").exists() or (has_index and any((path / name).exists() for name in _HOME_FILES)):
        raise CratehouseError(f"Cargo's cache in {path} is empty. Run `cargo fetch` in a project first.")
    return []


def _is_registry(folder: Path) -> bool:
    cache = folder / ".cache"
    return os.access(cache, os.R_OK) and (
        folder.parent.name == "index" or ((folder / "config.json").is_file() and _holds_only_cache(folder))
    )


def _holds_only_cache(folder: Path) -> bool:
    return all(entry.name.startswith(".") or entry.name == "config.json" for entry in folder.iterdir())


class CargoCache(Source):
    kind = "Cargo cache"
    complete = False

    def __init__(self, name: str, path: Path, registries: list[Path]) -> None:
        super().__init__(name)
        self.path = path
        self.registries = _one_registry(registries)
        self.files: dict[str, Path] = {}

    def listing(self) -> Listing:
        listing: Listing = {}
        for registry in self.registries:
            cache = registry / ".cache"
            start = self.path if self.path.is_relative_to(cache) else cache
            for relative, fingerprint in walk(start, follow_links=False):
                file = start / relative
                unit = str(file.relative_to(cache))
                # Each Cargo generation keeps its own copy of a registry. The last one fetched knows the latest yanks.
                if unit not in self.files or file.stat().st_mtime_ns > self.files[unit].stat().st_mtime_ns:
                    self.files[unit], listing[unit] = file, fingerprint
            if (config := registry / "config.json").is_file():
                self.files[config.name], listing[config.name] = config, config.read_text(errors="replace")
        return listing

    def read(self, units: list[str]) -> Iterator[Document]:
        for unit in units:
            with self.files[unit].open("rb") as stream:
                yield from unpack(unit, unit, stream)


def _one_registry(folders: list[Path]) -> list[Path]:
    """Returns the cache folders of a single registry, which is crates.io where there are several."""
    by_registry = defaultdict(list)
    for folder in folders:
        by_registry[_identify(folder)].append(folder)
    if len(by_registry) == 1:
        return folders
    chosen = by_registry.get(download_template(None), [])
    others = ", ".join(str(folder) for folder in folders if folder not in chosen)
    if not chosen:
        raise CratehouseError(f"Cargo's cache holds several registries. Name one of them: {others}")
    log.warning(f"Cargo's cache holds several registries. Only crates.io is read; to read another, name it: {others}")
    return chosen


def _identify(folder: Path) -> str:
    """Returns a text that is the same for all cache folders of one registry."""
    if (config := folder / "config.json").is_file():
        return download_template(download_address(str(config), config.read_text("utf-8-sig", "replace")))
    # A git index keeps its config.json among git's objects.
    fetched = folder / ".git" / "FETCH_HEAD"
    origins = fetched.read_text(errors="replace").split() if fetched.is_file() else []
    is_official = folder.name.startswith(_CRATES_IO_FOLDERS) or crates_io.INDEX in origins
    return download_template(None) if is_official else folder.name
