"""Judges the releases that a change would bring into a project's lockfile."""

from collections import defaultdict
from collections.abc import Iterator
from enum import Enum, auto
from functools import cache, cached_property
from itertools import permutations
from typing import NamedTuple

from cratehouse.audit.hazards import Hazards
from cratehouse.audit.locked import Locked
from cratehouse.parsing.audit_settings import Ban
from cratehouse.parsing.lockfile import compatible_range
from cratehouse.resolution import Edge, Package, Release, Solution


class Harm(Enum):
    """A reason not to make a change. The notes of a fix are in this order."""

    DOWNGRADE = auto()
    MALWARE = auto()
    BANNED = auto()
    TWO_NAMES = auto()
    NEW_FINDING = auto()
    TOO_YOUNG = auto()
    NEWER_RUST = auto()


class Drawback(NamedTuple):
    """One harm that a package does, with a sentence for the user. `old` is the package whose place it takes."""

    harm: Harm
    text: str
    package: Package
    old: Package | None = None
    release: Release | None = None


class Harms:
    """Finds the drawbacks of the lockfiles that one project could get."""

    def __init__(self, locked: Locked, hazards: Hazards) -> None:
        self._locked, self._resolver, self._hazards = locked, locked.resolver, hazards
        self._workspace, self._rust = locked.project.workspace, locked.project.workspace.oldest_rust
        self._bans = [(file.origin, ban) for file in locked.project.settings for ban in file.bans]
        self.of = cache(lambda solution: [*self.between(locked.start, solution), *self._two_names(solution)])
        self._of_move, self._of_crate = cache(self._drawbacks), cache(self._harmful)
        self._may_harm = cache(self._is_in_question)

    @cached_property
    def own_edges(self) -> list[Edge]:
        """The project's own requirements on crates of the warehouse, which a fix may raise."""
        graph = self._locked.start.graph
        own = sorted(package for package in graph.own if not package.source and package in self._locked.start)
        return [
            edge for package in own for edge in graph.declared_edges(package) if edge.child in graph.lockfile.crates
        ]

    def between(self, before: Solution, after: Solution) -> list[Drawback]:
        """Lists the drawbacks of the packages that `after` locks and `before` does not."""
        # Pairing the old packages with the new ones takes long, and few crates are in question.
        added = after.without(before)
        names = {package.crate for package in added if self._may_harm(package)}
        gone, added = ({each for each in some if each.crate in names} for some in (before.without(after), added))
        moves = self._resolver.moves(gone, added)
        found = (drawback for _, old, new in moves if new for drawback in self._of_move(old, new))
        return [
            blamed
            for each in found
            for blamed in (self._unwrapped(each, after) if each.harm is Harm.BANNED else [each])
        ]

    def _is_in_question(self, new: Package) -> bool:
        copies = self._locked.start.copies(self._locked.updater.crate(new) or "")
        return any(self._of_move(old, new) for old in (None, *copies))

    def _drawbacks(self, old: Package | None, new: Package) -> list[Drawback]:
        release = self._release(new)
        return [Drawback(*reason, new, old, release) for reason in self._judged(release, old)] if release else []

    def alike(self, drawback: Drawback) -> set[int]:
        """Returns the numbers of the releases of the same crate that would do the same harm."""
        assert drawback.release
        return {drawback.release.number, *self._of_crate(drawback.release.crate, drawback.old)[drawback.harm]}

    def replaceable(self, drawbacks: list[Drawback], solution: Solution) -> Iterator[set[int]]:
        """Yields the compatible range of each locked package that has the advisories of a new copy of its crate.

        Were that package gone, the new copy would take its place, and be no new finding.
        """
        for harm, _, new, _, release in drawbacks:
            for old in self._locked.start.copies(release.crate) if release and harm is Harm.NEW_FINDING else ():
                if old in solution and all(other.harm is not harm for other in self._of_move(old, new)):
                    yield solution.compatible_with(old)

    def _harmful(self, crate: str, old: Package | None) -> dict[Harm, list[int]]:
        start, harmful = self._locked.start, defaultdict[Harm, list[int]](list)
        locked = {compatible_range(copy.version): copy for copy in start.copies(crate)}
        for release in self._resolver.candidates(crate):
            for harm, _ in self._judged(release, locked.get(compatible_range(release.version), old)):
                harmful[harm] += [release.number] * (release.number not in start.releases)
        return harmful

    def _judged(self, release: Release, old: Package | None) -> Iterator[tuple[Harm, str]]:
        """Yields the reasons not to lock a release in the place of `old`. What `old` had too does not count."""
        hazards, crate, title = self._hazards, release.crate, f"{release.crate} {release.version}"
        if old and release.key < self._resolver.version_key(old.version):
            yield Harm.DOWNGRADE, f"This is a downgrade of {old} to {release.version}."
        own, before = (hazards.advisories_of(crate, each.version) if each else set() for each in (release, old))
        if new := sorted(own - before):
            is_malware = any((crate, advisory) in hazards.malicious for advisory in new)
            yield Harm.MALWARE if is_malware else Harm.NEW_FINDING, f"{title} has {' and '.join(new)}."
        for origin, ban in self._bans:
            is_second = not old and self._locked.start.copies(crate)
            if self._hits(ban, release) and (is_second if ban.is_of_duplicates else not (old and self._hits(ban, old))):
                yield Harm.BANNED, f"{origin} bans {'a second version of ' * ban.is_of_duplicates}{title}."
        if release.rust_version and self._rust and release.rust_version > self._rust:
            needed = ".".join(map(str, release.rust_version)).removesuffix(".0")
            declared = self._workspace.rust_version or self._workspace.toolchain
            yield Harm.NEWER_RUST, f"{title} needs Rust {needed}, and the project declares {declared}."
        waits = []
        if time := hazards.comes_of_age(crate, release.version):
            if names := hazards.suspect_dependencies(crate, release.version):
                waits.append((time, f"is suspect until {time:%Y-%m-%d}, as it adds the new crate {names[0]}"))
            elif not (old and any(self._is_lowest_patched(release, old, advisory) for advisory in before - own)):
                waits.append((time, f"is too young until {time:%Y-%m-%d %H:%M} UTC"))
        if time := self._resolver.hidden_until(release, self._workspace):
            waits.append((time, f"is below the project's minimum publish age until {time:%Y-%m-%d %H:%M} UTC"))
        if waits:
            yield Harm.TOO_YOUNG, f"{title} {max(waits)[1]}."

    def _two_names(self, solution: Solution) -> Iterator[Drawback]:
        for one, other in self._namesakes:
            package, alias = solution.chosen(one.parent, one.declaration), one.declaration.alias
            if package and package != one.child and package == solution.chosen(other.parent, other.declaration):
                text = (
                    f"{one.parent} would depend on {package} both as `{other.declaration.alias}` and as `{alias}`, "
                    f"which Cargo refuses. So `{alias}` must go."
                )
                yield Drawback(Harm.TWO_NAMES, text, one.parent)

    @cached_property
    def _namesakes(self) -> list[tuple[Edge, Edge]]:
        """The pairs of requirements by which one manifest has two versions of a crate, under two names."""
        renamed = {edge.child.crate for edge in self.own_edges if edge.declaration.alias != edge.child.crate}
        return [
            (one, other)
            for one, other in permutations((edge for edge in self.own_edges if edge.child.crate in renamed), 2)
            if (one.parent, one.child.crate) == (other.parent, other.child.crate) and one.child != other.child
            if one.declaration.alias != other.declaration.alias and one.declaration.place
        ]

    def _hits(self, ban: Ban, package: Package | Release) -> bool:
        return ban.is_allow_list != any(self._resolver.is_among(package, spec) for spec in ban.specs)

    def _unwrapped(self, drawback: Drawback, solution: Solution) -> Iterator[Drawback]:
        """Yields a ban once for each parent that is none of its `wrappers`. A new parent then takes the blame."""
        wrappers = frozenset.intersection(*(ban.wrappers for _, ban in self._bans if self._hits(ban, drawback.package)))
        for parent in solution.lockfile.parents[drawback.package]:
            if parent.crate not in wrappers:
                release = wrappers and parent not in self._locked.start and self._release(parent)
                yield drawback._replace(package=parent, release=release) if release else drawback

    def _release(self, package: Package) -> Release | None:
        crate = self._locked.updater.crate(package)
        return self._resolver.release(crate, package.version) if crate else None

    def _is_lowest_patched(self, release: Release, old: Package, advisory: str) -> bool:
        """Tells whether `release` is the first stable release above `old` that the advisory does not affect."""
        affected, key = self._hazards.affected[release.crate][advisory], self._resolver.version_key(old.version)
        between = (other for other in self._resolver.candidates(release.crate) if key < other.key < release.key)
        return key < release.key and all(other.version in affected or other.is_prerelease for other in between)
