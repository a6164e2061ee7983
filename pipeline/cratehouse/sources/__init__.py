"""One reader per kind of source."""

from pathlib import Path

from cratehouse import crates_io, shipped
from cratehouse.errors import CratehouseError
from cratehouse.layout import DataFolder
from cratehouse.manifest import Settings
from cratehouse.request import OFFICIAL, is_url
from cratehouse.sources import cargo_cache, git
from cratehouse.sources.base import Source
from cratehouse.sources.files import Files
from cratehouse.terminal import log


def open_sources(settings: Settings, data: DataFolder) -> list[Source]:
    if settings.crates and not any(map(_is_sparse, settings.sources)):
        raise CratehouseError("--crate chooses what to fetch from a sparse registry. Name a sparse+https:// source.")
    if settings.sources:
        return [_open(name, settings, data) for name in settings.sources]
    if data.raw.is_dir() and any(not entry.name.startswith(".") for entry in data.raw.iterdir()):
        return [_open(data.portable(data.raw), settings, data)]
    log.info(f"No source was named and {data.raw} holds nothing, so this build reads the sample in the package.")
    return [Files("(sample)", shipped.SAMPLE, data)]


def _is_sparse(name: str) -> bool:
    return name.startswith("sparse+")


def _open(name: str, settings: Settings, data: DataFolder) -> Source:
    if _is_sparse(name):
        # The crawl uses the normalizer, which imports this package.
        from cratehouse.sources.sparse import SparseRegistry

        return SparseRegistry(name, settings.crates, data, is_only=sum(map(_is_sparse, settings.sources)) == 1)
    if name == OFFICIAL:
        return git.RemoteIndex(name, crates_io.INDEX, data)
    if is_url(name):
        return git.RemoteIndex(name, name, data)
    return _open_path(name, data.root / name, data)


def _open_path(name: str, path: Path, data: DataFolder) -> Source:
    if not path.exists():
        raise CratehouseError(f"The source {path} does not exist. Check the path, or name other sources.")
    if registries := cargo_cache.find_registries(path):
        return cargo_cache.CargoCache(name, path, registries)
    if repository := git.committed_repository(path):
        return git.GitIndex(name, repository)
    return Files(name, path, data)
