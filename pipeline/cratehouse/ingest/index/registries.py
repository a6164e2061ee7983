"""Decides which registry each source is a copy of."""

import json
from collections.abc import Mapping

import polars as pl
from msgspec.structs import replace

from cratehouse.common import crates_io
from cratehouse.common.errors import CratehouseError
from cratehouse.common.index_layout import is_crates_io
from cratehouse.common.locations import OFFICIAL, is_remote
from cratehouse.common.registries import registry_at
from cratehouse.warehouse.manifest import SourceState
from cratehouse.warehouse.schema.index import REGISTRIES, UNIT


def declared_urls(declarations: list[str], sources: list[str]) -> dict[str, str]:
    """Maps the name of each source to the URL that `--registry URL=SOURCE` gives it."""
    urls: dict[str, str] = {}
    for url, _, source in (declaration.partition("=") for declaration in declarations):
        if source not in sources:
            raise CratehouseError(f"--registry names {source}, which is not among the sources: {', '.join(sources)}.")
        if urls.setdefault(source, url) != url:
            raise CratehouseError(f"--registry gives {source} two addresses: {urls[source]} and {url}. Keep one.")
    return urls


def known_url(source: str, declared: Mapping[str, str]) -> str | None:
    """Returns the URL of a source's index: the one that `--registry` gave it, or else the source itself if remote.

    The result is None for a local source that `--registry` does not name.
    """
    is_on_a_host = is_remote(source) and "file://" not in source
    url = declared.get(source, source if is_on_a_host else None)
    return crates_io.INDEX if url == OFFICIAL else url


def with_registries(states: list[SourceState], declared: Mapping[str, str], private: set[int]) -> list[SourceState]:
    """Decides which registry each source is a copy of, and returns the sources with that registry and its URL set.

    `declared` has the URLs from `--registry`. `private` has the numbers of the sources that cannot be crates.io,
    because a dependency in them names crates.io as a foreign registry, or because their crawl has shown it.
    """
    placed = []
    for number, state in enumerate(states):
        url = known_url(state.name, declared)
        # A remote index is taken for a mirror if it is the only source, or if it downloads from crates.io.
        may_be_mirror = state.name not in declared and number not in private
        if url and not (may_be_mirror and (len(states) == 1 or is_crates_io(state.download or ""))):
            registry = registry_at(url)
        else:
            registry = state.name.strip("/") if number in private else OFFICIAL
        placed.append(replace(state, registry=registry, url=url))
    return placed


def units_that_name_crates_io(records: pl.DataFrame) -> pl.DataFrame:
    """Finds the index files and archives in which a dependency's `registry` field names crates.io.

    That field is set only for a dependency on another registry, so such a file cannot be from crates.io itself.
    """
    # A line in crates.io's own spelling has no `registry` key.
    named = (
        records.filter(~pl.col("canonical"))
        .select(*UNIT, url=pl.col("record").str.extract_all(r'"registry"\s*:\s*"(?:[^"\\]|\\.)*"'))
        .explode("url")
        .drop_nulls()
        .unique()
    )
    urls = [url for url in named["url"].unique() if registry_at(json.loads(f"{{{url}}}")["registry"]) == OFFICIAL]
    return named.filter(pl.col("url").is_in(urls)).select(UNIT).unique()


def registry_rows(states: list[SourceState], crate_counts: Mapping[str, int]) -> pl.DataFrame:
    """The rows of the table `registries`, in the order in which their sources were named."""
    urls: dict[str, str | None] = {}
    for state in states:
        urls[state.registry] = urls.get(state.registry) or state.url
    if OFFICIAL in urls:
        urls[OFFICIAL] = urls[OFFICIAL] or crates_io.INDEX
    rows = [(name, url, name == OFFICIAL, crate_counts.get(name, 0)) for name, url in urls.items()]
    return pl.DataFrame(rows, REGISTRIES.columns, orient="row")
