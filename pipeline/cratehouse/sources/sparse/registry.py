"""A sparse registry. It has no listing, so it is crawled from the crates that the user names or locks."""

import hashlib
import io
import json
import re
from collections.abc import Iterator, Sequence, Set
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from functools import partial

from cratehouse.common.errors import CratehouseError
from cratehouse.common.index_layout import index_path_of, is_crates_io
from cratehouse.common.terminal import progress
from cratehouse.parsing.document import Document
from cratehouse.sources.base import Listing, Named, Source
from cratehouse.sources.sparse.client import CONFIG, Client, find_token
from cratehouse.sources.sparse.reach import Reach, is_crate_name
from cratehouse.sources.sparse.store import GONE, Store
from cratehouse.warehouse.layout import DataFolder
from cratehouse.warehouse.manifest import SourceState

_CONCURRENT_REQUESTS = 16
_CHECKSUM = re.compile(rb'"cksum"\s*:\s*"(\w+)"')


def recognise(named: Named) -> Source | None:
    sparse = [name for name in named.all_names if name.startswith("sparse+")]
    if named.name not in sparse:
        return None
    return SparseRegistry(named.name, named.crates, named.data, len(sparse) == 1)


class SparseRegistry(Source):
    """A source that crawls a sparse registry, from the named crates to all that they may depend on.

    A crate that the registry says is gone is listed as an empty file, which deletes it. A crate that the crawl does not
    reach is not listed.
    """

    kind = "sparse"
    complete = False

    def __init__(self, name: str, crates: Sequence[str], data: DataFolder, is_only: bool) -> None:
        super().__init__(name)
        for crate in crates:
            if not is_crate_name(crate):
                raise CratehouseError(f"--crate {crate!r} is not a crate's name. Give --crate once for each crate.")
        self.roots = {crate.lower() for crate in crates}
        # The crates that the projects, or other registries of the build, depend on.
        self.followed: set[str] = set()
        # The crates of the last build that stay even if nothing leads to them.
        self.kept: set[str] = set()
        self.token = find_token(name, is_only)
        self.store = Store(data.state / "sparse" / hashlib.sha256(name.encode()).hexdigest()[:16])
        self.fingerprints: Listing = {}
        self.absent: set[str] = set()

    def keep(self, earlier: Listing) -> None:
        """Makes the next `update` also fetch the crates of an earlier listing, apart from those that were gone."""
        self.kept = {unit.rpartition("/")[2] for unit, digest in earlier.items() if unit != CONFIG and digest != GONE}

    def update(self, previous: SourceState | None) -> SourceState:
        self.fingerprints, self.absent, self.followed = {}, set(), set()
        if self.roots or self.kept:
            self._crawl()
        return super().update(previous)

    def follow(self, crates: set[str]) -> None:
        """Extends the crawl to these crates and their dependencies."""
        new = {crate.lower() for crate in crates if is_crate_name(crate)} - self.followed - self.roots
        if new:
            self.followed |= new
            self._crawl()

    def downloads_from_crates_io(self) -> bool:
        """Whether the registry's `config.json` sends Cargo to crates.io for the archives, as a plain mirror's does."""
        if CONFIG not in self.fingerprints:
            self._crawl()
        [config] = self.read([CONFIG])
        return is_crates_io(json.load(config.stream)["dl"])

    def serves_any(self, checksums: Set[str]) -> bool:
        """Whether a fetched release has one of these checksums, which are in lower case."""
        files = (document.stream.read() for document in self.read(sorted(self.fingerprints)))
        return any(found.decode().lower() in checksums for file in files for found in _CHECKSUM.findall(file))

    def absent_roots(self) -> set[str]:
        return {crate for crate in self.roots if index_path_of(crate) in self.absent}

    def has_crates(self) -> bool:
        return bool(self.fingerprints.keys() - self.absent - {CONFIG})

    def forget_unreached(self) -> None:
        self.store.keep_only(self.fingerprints)

    def _crawl(self) -> None:
        # The client closes before the pool is awaited, so that Ctrl-C does not sit through retries.
        with (
            ThreadPoolExecutor(_CONCURRENT_REQUESTS) as pool,
            closing(Client(self.name, self.token)) as client,
            closing(Reach(sorted(self.roots | self.followed), self.kept)) as reach,
        ):
            self.fingerprints[CONFIG] = self.store.keep(CONFIG, client.fetch_config(self.store.held(CONFIG)))
            with progress("crates fetched") as advance:
                while crates := reach.missing():
                    units = [index_path_of(crate) for crate in crates]
                    for _ in pool.map(partial(self._fetch, client), sorted(set(units) - self.fingerprints.keys())):
                        advance(1)
                    reach.add(crates, self.read(units))

    def listing(self) -> Listing:
        return self.fingerprints

    def read(self, units: list[str]) -> Iterator[Document]:
        for unit in units:
            if not (file := self.store.held(unit)):
                raise CratehouseError(f"The copy of {unit} in {self.store.folder} was changed. Build again.")
            yield Document(unit, unit, io.BytesIO(file.content), is_gone=file.is_gone)

    def _fetch(self, client: Client, unit: str) -> None:
        file = client.fetch_crate(unit, self.store.held(unit))
        self.fingerprints[unit] = self.store.keep(unit, file)
        if not file.content:
            self.absent.add(unit)
