"""Lets the crawl of a sparse registry follow what the user's projects and the build's other sources need from it."""

from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence, Set
from dataclasses import dataclass, field

import polars as pl

from cratehouse.common.errors import CratehouseError
from cratehouse.common.locations import OFFICIAL
from cratehouse.common.registries import registry_at
from cratehouse.common.terminal import log
from cratehouse.parsing.parsed import parse_strictly
from cratehouse.parsing.scanner import Scanner
from cratehouse.sources.base import Source
from cratehouse.sources.sparse.registry import SparseRegistry
from cratehouse.warehouse.manifest import SourceState


@dataclass(frozen=True)
class ProjectNeeds:
    """What the user's projects take from registries."""

    # The names of the crates, by the registry that they come from.
    crates: Mapping[str, Set[str]] = field(default_factory=dict)
    # The checksums of the locked releases of crates.io, in lower case.
    checksums: Set[str] = frozenset()
    # The reason for each project that could not be read.
    errors: Sequence[str] = ()


def crawl_together(
    sources: list[Source],
    urls: Mapping[str, str | None],
    needs: ProjectNeeds | None = None,
    declared: Collection[str] = (),
    before: Sequence[SourceState] = (),
) -> set[Source]:
    """Extends each sparse crawl to the crates that the projects and the build's other sources need from its registry.

    It then reports each `--crate` that no registry has, and returns the sources that proved not to be crates.io.
    `urls` holds the registry address of each source, where it is known, and `declared` the sources that `--registry`
    names. `before` has the sources' states in the last build. Every source must have been updated.
    """
    crawls = [source for source in sources if isinstance(source, SparseRegistry)]
    if not crawls:
        return set()
    crossing = _Crossing(sources, urls, needs)
    crossing.follow()
    for crawl in crawls:
        if crawl.name not in declared and crossing.registry[crawl] != OFFICIAL:
            crossing.try_as_mirror(crawl, next((state.registry for state in before if state.name == crawl.name), None))
    _report_absent(crawls, crossing.needs)
    for crawl in crawls:
        crawl.forget_unreached()
    return crossing.private


class _Crossing:
    """Passes the name of each crate that is needed to the crawls of its own registry, and to no other."""

    def __init__(self, sources: list[Source], urls: Mapping[str, str | None], needs: ProjectNeeds | None) -> None:
        self.needs, self.is_alone = needs or ProjectNeeds(), len(sources) == 1
        self.registry = {source: registry_at(url) if (url := urls[source.name]) else OFFICIAL for source in sources}
        self.crawls = [source for source in sources if isinstance(source, SparseRegistry)]
        # The sources that cannot be crates.io.
        self.private: set[Source] = set()
        # crates.io allows no dependency on another registry, and is too large to read twice.
        self._to_read = [
            source for source in sources if self.registry[source] != OFFICIAL and (needs or not self.is_alone)
        ]
        self._mirrors: set[Source] = set()
        # The crates to follow, by registry, and the files of each source whose dependencies are among them.
        self._wanted = defaultdict[str, set[str]](set)
        self._read = defaultdict[Source, set[str]](set)

    def follow(self) -> None:
        """Extends the crawls until none of them needs a crate that another has not fetched."""
        wanted = self._wanted
        for registry, crates in self.needs.crates.items():
            wanted[registry] |= crates
        while True:
            for crawl in self.crawls:
                own = wanted[self.registry[crawl]] | wanted[registry_at(crawl.name)]
                crawl.follow(own | wanted[OFFICIAL] if crawl in self._mirrors else own)
            # Only a crawl's listing grows, so any other source is listed once.
            growing = [source for source in self._to_read if source in self.crawls or source not in self._read]
            unread = {source: source.listing().keys() - self._read[source] for source in growing}
            if not any(unread.values()):
                return
            for source, units in unread.items():
                self._read[source] |= units
                for registry, crates in _dependencies_elsewhere(source, units).items():
                    wanted[registry] |= crates
                    if registry == OFFICIAL:
                        self.private.add(source)

    def try_as_mirror(self, crawl: SparseRegistry, earlier: str | None) -> None:
        """Extends a crawl at an unknown address to the crates that are needed from crates.io, if it is a mirror.

        `earlier` is the registry that the last build took it for.
        """
        needs = self.needs
        if crawl in self.private or not (self._wanted[OFFICIAL] or (earlier and crawl.kept)):
            return
        is_certain = crawl.downloads_from_crates_io()
        if not (is_certain or self.is_alone):
            return
        # A lockfile names crates.io even where a mirror serves it, so a source that is named beside it is no mirror.
        is_named_beside = {OFFICIAL, self.registry[crawl]} <= needs.crates.keys()
        if not is_certain and (is_named_beside or earlier not in (None, OFFICIAL)):
            self._take_for_private(crawl, earlier)
            return
        self._mirrors.add(crawl)
        self.follow()
        if not (is_certain or earlier or not needs.checksums or crawl.serves_any(needs.checksums)):
            self._take_for_private(crawl, earlier)
        if crawl in self.private:
            # What it gave for the crates of crates.io were namesakes.
            self._mirrors.remove(crawl)
            for each in self.crawls:
                each.update(None)
            self._wanted.clear()
            self._read.clear()
            self.follow()

    def _take_for_private(self, crawl: SparseRegistry, earlier: str | None) -> None:
        """Records that a crawl is no mirror by what the projects lock, and warns unless the last build knew it."""
        self.private.add(crawl)
        if earlier in (None, OFFICIAL):
            log.warning(f"By the projects' lockfiles, {crawl.name} is a private registry. {_if_a_mirror(crawl)}")


def _if_a_mirror(crawl: SparseRegistry) -> str:
    return f"If it is a mirror of {OFFICIAL}, add --registry {OFFICIAL}={crawl.name}"


def _report_absent(crawls: list[SparseRegistry], needs: ProjectNeeds) -> None:
    """Warns of each `--crate` that no registry has, and raises if a crawl is left with nothing to start from."""
    absent = sorted(set.intersection(*(crawl.absent_roots() for crawl in crawls)))
    places = " and ".join(f"{crawl.name} has" for crawl in crawls)
    message = f"{places} no crate named {', '.join(absent)}. Check the spelling, `-` and `_` included."
    if absent and not any(crawl.has_crates() for crawl in crawls):
        raise CratehouseError(message)
    if absent:
        log.warning(message)
    for crawl in crawls:
        if not (crawl.roots or crawl.has_crates()):
            sentences = [
                f"{crawl.name} cannot list its crates. Name those to start from with --crate, or give --projects a "
                "project that depends on some of them.",
                *needs.errors[:1],
            ]
            if OFFICIAL in needs.crates:
                sentences.append(_if_a_mirror(crawl))
            raise CratehouseError(" ".join(sentences))


def _dependencies_elsewhere(source: Source, units: Set[str]) -> dict[str, set[str]]:
    """Returns, by registry, the crates of other registries that the releases in these index files depend on.

    A registry that only dev-dependencies name is listed without any crate.
    """
    wanted: dict[str, set[str]] = {}
    for batch in Scanner().batches((0, document) for document in source.read(sorted(units))):
        naming_one = batch.scan().records.filter(pl.col("record").str.contains(r'"registry"\s*:\s*"'))
        declarations = parse_strictly(naming_one.with_row_index("release")).declarations
        elsewhere = declarations.filter(pl.col("registry").is_not_null())
        crate = pl.when(pl.col("kind") != "dev").then(pl.coalesce("package", "name"))
        for url, name in elsewhere.select("registry", crate).unique().rows():
            wanted.setdefault(registry_at(url), set()).update([name] if name else [])
    return wanted
