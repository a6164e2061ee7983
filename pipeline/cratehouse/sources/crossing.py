"""Lets the crawl of one sparse registry follow dependencies that other sources of the build have on it."""

from collections import defaultdict
from collections.abc import Mapping

import polars as pl

from cratehouse.common.errors import CratehouseError
from cratehouse.common.locations import OFFICIAL
from cratehouse.common.registries import registry_at
from cratehouse.common.terminal import log
from cratehouse.parsing.parsed import parse_strictly
from cratehouse.parsing.scanner import Scanner
from cratehouse.sources.base import Source
from cratehouse.sources.sparse.registry import SparseRegistry


def crawl_together(sources: list[Source], urls: Mapping[str, str | None]) -> None:
    """Extends each sparse crawl to the crates that the build's other sources need from its registry.

    It then reports each `--crate` that no registry has. `urls` holds the registry address of each source, where it is
    known. Every source must have been updated.
    """
    crawls = [source for source in sources if isinstance(source, SparseRegistry)]
    if not crawls:
        return
    registry = {name: registry_at(url) for name, url in urls.items() if url}
    # crates.io allows no dependency on another registry, and is too large to read twice.
    private = [source for source in sources if registry.get(source.name, OFFICIAL) != OFFICIAL]
    unread = {source: set(source.listing()) for source in private if len(sources) > 1}
    while any(unread.values()):
        wanted = _dependencies_elsewhere(unread)
        unread = {
            crawl: crawl.follow(wanted[registry[crawl.name]] | wanted[registry_at(crawl.name)]) for crawl in crawls
        }
    absent = sorted(set.intersection(*(crawl.absent_roots() for crawl in crawls)))
    places = " and ".join(f"{crawl.name} has" for crawl in crawls)
    message = f"{places} no crate named {', '.join(absent)}. Check the spelling, `-` and `_` included."
    if absent and not any(crawl.has_crates() for crawl in crawls):
        raise CratehouseError(message)
    if absent:
        log.warning(message)
    for crawl in crawls:
        crawl.forget_unreached()


def _dependencies_elsewhere(units: Mapping[Source, set[str]]) -> defaultdict[str, set[str]]:
    """Returns, by registry, the crates of other registries that the releases in these index files depend on."""
    documents = ((0, document) for source, names in units.items() for document in source.read(sorted(names)))
    wanted = defaultdict(set)
    for batch in Scanner().batches(documents):
        naming_one = batch.scan().records.filter(pl.col("record").str.contains(r'"registry"\s*:\s*"'))
        declarations = parse_strictly(naming_one.with_row_index("release")).declarations
        elsewhere = declarations.filter(pl.col("registry").is_not_null(), pl.col("kind") != "dev")
        for url, crate in elsewhere.select("registry", pl.coalesce("package", "name")).unique().rows():
            wanted[registry_at(url)].add(crate)
    return wanted
