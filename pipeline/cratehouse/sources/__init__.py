"""Reads the files of a registry's index from wherever they are. There is one module for each kind of source."""

from collections.abc import Sequence
from datetime import datetime
from importlib import import_module

from cratehouse.common.errors import CratehouseError
from cratehouse.sources.base import Named, Source
from cratehouse.warehouse.layout import DataFolder

# The modules whose `recognise` is asked, in this order, until one gives a source.
KINDS = ("sample", "sparse.registry", "cargo_cache", "git", "files")


def open_sources(
    names: Sequence[str], crates: Sequence[str], data: DataFolder, since: datetime | None = None
) -> list[Source]:
    sources = [open_source(Named(name, data, crates, names, since)) for name in names]
    if crates and all(source.kind != "sparse" for source in sources):
        raise CratehouseError("--crate chooses what to fetch from a sparse registry. Name a sparse+https:// source.")
    return sources


def open_source(
    named: Named, kinds: Sequence[str] = KINDS, what: str = "source", remedy: str = ", or name other sources"
) -> Source:
    for kind in kinds:
        source: Source | None = import_module(f"{__name__}.{kind}").recognise(named)
        if source:
            return source
    raise CratehouseError(f"The {what} {named.path} does not exist. Check the path{remedy}.")
