"""The solver on an open warehouse. It loads crates as they are needed, and keeps them for later questions."""

from collections.abc import Collection, Iterator, Sequence
from datetime import UTC, datetime, timedelta
from functools import cache, partial

import numpy as np

from cratehouse.common.database import Connection
from cratehouse.common.errors import CratehouseError
from cratehouse.resolution.columns import Columns
from cratehouse.resolution.crate_loader import Loader, rust_version_key
from cratehouse.resolution.declarations import Declarations
from cratehouse.resolution.kernel.candidates import UNLIMITED
from cratehouse.resolution.kernel.features import WITH_DEFAULTS, WITHOUT_DEFAULTS
from cratehouse.resolution.kernel.index import INVALID, YANKED
from cratehouse.resolution.reading import MOST_NAMES_LISTED, read_dependency_names, read_locked_crates
from cratehouse.resolution.registry import OWN_MARK, UNDATED
from cratehouse.resolution.requests import PackageId, Release
from cratehouse.resolution.scans import Scan
from cratehouse.resolution.solver import Locks, Member, Root, Solver

_EPOCH = datetime(1970, 1, 1)
# A query with more new roots than this reads nearly every file for each load, so all crates are loaded at once.
_MOST_ROOTS_LOADED_APART = 1_000


class NotYetPublished(CratehouseError):
    """The crate had no release at the time that was asked about."""


class Session:
    """For one thread at a time. `db` is a cursor of its own, because it is used while the caller's query runs."""

    def __init__(self, db: Connection, scan: Scan) -> None:
        self.db, self.loader = db, Loader(scan)
        self.registry = self.loader.registry
        self.solver, self.declarations = Solver(self.registry, self.load_roots), Declarations(self.loader)
        self.id_of = cache(partial(_id_of, self.loader))
        self._roots_loaded_apart = 0
        # The release of each own package, by its name, for each project that was added.
        self.projects: dict[str, dict[str, int]] = {}

    def load(self, crates: Collection[str]) -> None:
        self.loader.load(self.db, crates)

    def load_roots(self, crates: Collection[str], more_may_follow: bool = False) -> None:
        """Also loads what their stored lockfiles hold. The search would find that out in a load for each depth."""
        new = sorted(crate for crate in set(crates) if not self.loader.is_loaded(crate))
        if not new:
            return
        self._roots_loaded_apart += len(new) - 1 if more_may_follow else 0
        if more_may_follow and self._roots_loaded_apart > _MOST_ROOTS_LOADED_APART:
            self.load([*new, *self.db.sql("SELECT crate FROM crates").to_arrow_table()["crate"].to_pylist()])
        else:
            self.load([*new, *self._locked_crates(new)])

    def load_for_updates(self, crates: Collection[str], to_update: Collection[str]) -> None:
        """Loads the crates of some lockfiles, and those that updating the ones in `to_update` is likely to bring."""
        likely = {*crates, *self._locked_crates(to_update)}
        # Every file is then read anyway. So a few more crates cost less than the loads that they spare the searches.
        if len(likely) > MOST_NAMES_LISTED:
            more = set(read_dependency_names(self.db, sorted(likely))["crate"].to_pylist()) - likely
            likely |= {*more, *self._locked_crates(more)}
        self.load(likely)

    def _locked_crates(self, roots: Collection[str]) -> list[str]:
        """The crates in the stored lockfiles of these."""
        return read_locked_crates(self.db, sorted(roots), self.loader.scan)["crate"].to_pylist() if roots else []

    def solve(self, roots: Sequence[Root], locks: Locks | None = None) -> Iterator[Columns]:
        dated = np.array([root.as_of != UNLIMITED for root in roots])
        for solved in self.solver.solve(roots, locks):
            columns = Columns(solved)
            # A release without a time is a candidate at any date, and is an error only if it turns up in the answer.
            if dated.any():
                releases = columns.release_of_row[dated[solved["result_root"]][columns.result_of_row]]
                self._refuse_undated(releases.tolist())
            yield columns

    def root_of(self, asked: Release, as_of: datetime | None, rust_version: str | None) -> Root:
        """The crate must be loaded."""
        root = root_without_members(as_of, rust_version)
        release = self._release_of(asked.crate, asked.version, root.as_of)
        names = [self.loader.numbers.get(name, 0) for name in asked.features]
        if names and not self.registry["release_flags"][release] & INVALID:
            offered = self.registry["feature_name"][slice(*self.registry["release_features_end"][release - 1 :][:2])]
            for name, known in zip(asked.features, np.isin(names, offered), strict=True):
                if not known:
                    raise CratehouseError(f"`{asked.crate} {self.registry.version(release)}` has no feature `{name}`.")
        return root._replace(
            members=[Member(release, WITH_DEFAULTS if asked.default_features else WITHOUT_DEFAULTS, names)]
        )

    def _release_of(self, crate: str, version: str | None, as_of: int) -> int:
        releases: Sequence[int] = self.loader.releases_of(crate)
        if not releases:
            raise CratehouseError(f"The index has no crate named {'NULL' if crate is None else f'`{crate}`'}.")
        if version is not None:
            releases = [self.loader.find_release(crate, version)]
            if not releases[0]:
                raise CratehouseError(f"`{crate}` has no version `{version}`.")
        if as_of != UNLIMITED:
            self._refuse_undated(releases)
            releases = [release for release in releases if self.registry["release_published"][release] <= as_of]
            if not releases:
                title, error = (f"{crate} {version}", CratehouseError) if version else (crate, NotYetPublished)
                raise error(f"`{title}` was not published by {_EPOCH + timedelta(microseconds=as_of)}.")
        return releases[0] if len(releases) == 1 else max(releases, key=self._default_rank)

    def _default_rank(self, release: int) -> tuple[bool, bool, bool, int]:
        flags = int(self.registry["release_flags"][release])
        return not flags & INVALID, not flags & YANKED, not self.registry["release_prerelease"][release], release

    def _refuse_undated(self, releases: Sequence[int]) -> None:
        undated = np.flatnonzero(self.registry["release_published"][releases] == UNDATED)
        if len(undated):
            raise CratehouseError(
                f"The index gives no publish times for `{self.registry.crate(releases[undated[0]])}`. "
                "Build from an index that has `pubtime`, or add --dump."
            )


def _id_of(loader: Loader, release: int) -> PackageId:
    crate, version = (loader.texts[loader.registry[name][release]] for name in ("release_crate", "release_version"))
    name, mark, _ = crate.partition(OWN_MARK)
    return PackageId(name, version, own=bool(mark))


def root_without_members(as_of: datetime | None, rust_version: str | None) -> Root:
    rust = UNLIMITED if rust_version is None else rust_version_key(rust_version)
    if not rust:
        raise CratehouseError(f"`{rust_version}` is not a Rust version. Write it as 1.70 or 1.70.0.")
    if as_of and as_of.tzinfo:
        as_of = as_of.astimezone(UTC).replace(tzinfo=None)
    return Root([], (as_of - _EPOCH) // timedelta(microseconds=1) if as_of else UNLIMITED, rust)
