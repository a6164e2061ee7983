"""Tries the smallest changes first: the package, then its parents, then the project's own requirements."""

from collections.abc import Iterator
from functools import cached_property

from cratehouse.audit.fixes.holders import Holders, Unwanted
from cratehouse.audit.fixes.limits import Limits
from cratehouse.audit.fixes.tidying import tidied
from cratehouse.audit.fixes.trials import Trial, place_of
from cratehouse.audit.moves import is_downgrade, moves_between
from cratehouse.parsing.lockfile import compatible_range
from cratehouse.resolution import Edge, Failure, Package, Release, Update

_MOST_COMMANDS = 16
_MOST_RAISES = 8


class Search:
    """For a way from `start` to a lockfile without the `unwanted` releases. Each method gives None if it finds none."""

    def __init__(self, start: Trial, unwanted: Unwanted, limits: Limits) -> None:
        self.start, self.unwanted, self.limits = start, unwanted, limits
        # Why a way that Cargo would go was not taken, where the limits do not say it.
        self.moved_down: str | None = None

    @cached_property
    def holders(self) -> Holders:
        return Holders(self.start, self.unwanted, self.limits)

    def by_update(self) -> Trial | None:
        cleared, _ = self._clear(self.start)
        return cleared or (None if self.holders.stuck else self._clear_at_once(self.start))

    def by_manifest(self) -> Trial | None:
        return self._raise(self.unwanted) or next(filter(None, map(self._raise, self._rivals())), None)

    def by_updating_all(self) -> Trial | None:
        """Cargo may find a way that the requirements alone do not show, as when it has to backtrack."""
        updated = self.start.updated()
        return self._fewest(self.start, updated) if updated and not self.unwanted.within(updated.lockfile) else None

    def nearest(self, trial: Trial, wanted: list[Release]) -> Trial:
        """Moves the packages that Cargo took further up back to the `wanted` releases, where that works."""
        for release in wanted:
            for package in trial.lockfile.packages_of(release.crate):
                is_further = trial.resolver.version_key(package.version) > release.key
                if (
                    is_further
                    and package not in self.start.lockfile.dependencies
                    and compatible_range(package.version) == compatible_range(release.version)
                ):
                    moved = self._harmless(trial.updated(Update(package, release.version)))
                    if moved and not self.unwanted.comes_in(trial.lockfile, moved.lockfile):
                        trial = moved
        return trial

    def _clear(self, trial: Trial, crates: frozenset[str] = frozenset()) -> tuple[Trial | None, Holders | None]:
        """Updates one package at a time. Where that fails, gives what held the unwanted release last."""
        holders = None
        for _ in range(_MOST_COMMANDS):
            if not self.unwanted.within(trial.lockfile):
                return self._harmless(trial), None
            crates = holders.crates if holders else crates
            holders = self.holders if trial is self.start else Holders(trial, self.unwanted, self.limits, crates)
            if holders.stuck or not (moved := next(filter(None, self._moved(trial, holders)), None)):
                break
            trial = moved
        return None, holders

    def _moved(self, trial: Trial, holders: Holders) -> Iterator[Trial | None]:
        for package in reversed(holders.movable):
            versions: list[str | None] = [each.version for each in holders.moves_of(package)]
            for precise in versions or [None]:
                moved = trial.updated(Update(package, precise))
                if moved and package not in moved.lockfile.crates:
                    # A step on the way may hold a harmful release that a later step takes out again.
                    yield moved if self.unwanted.within(moved.lockfile) else self._harmless(moved)

    def _clear_at_once(self, trial: Trial) -> Trial | None:
        """For packages that can only move together: updates all that lead to the unwanted one, or else everything."""
        lockfile = trial.lockfile
        above = sorted(
            package for package in lockfile.above(self.unwanted.within(lockfile)) if package in lockfile.crates
        )
        for packages in (above, []):
            if moved := trial.updated(*map(Update, packages)):
                is_cleared = not self.unwanted.within(moved.lockfile)
                if cleared := self._fewest(trial, moved) if is_cleared else self._clear(moved)[0]:
                    return cleared
        return None

    def _fewest(self, trial: Trial, cleared: Trial) -> Trial | None:
        """`cleared` follows from `trial` by one wide update. Finds few packages whose update does as well."""
        packages = sorted(each for each in trial.lockfile.crates if each not in cleared.lockfile.dependencies)
        size = len(packages)
        while size := size // 2:
            for end in range(len(packages), 0, -size):
                rest = packages[: max(0, end - size)] + packages[end:]
                if rest and (moved := trial.updated(*map(Update, rest))) and not self.unwanted.within(moved.lockfile):
                    packages = rest
        narrow = trial.updated(*map(Update, packages))
        cleared = narrow if narrow and not self.unwanted.within(narrow.lockfile) else cleared
        holders, targets = self.holders, self.holders.targets
        best = (
            next(holders.usable(holders.best_first(holders.later(each), each), each, holders.asked_of(each)), None)
            for each in targets
        )
        return self._harmless(self.nearest(cleared, list(filter(None, best))))

    def _raise(self, held: Unwanted) -> Trial | None:
        """Raises the requirements that hold the `held` releases, each to the lowest version that lets go of them."""
        chosen: dict[Edge, Release] = {}
        failed: set[tuple[str, int]] = set()
        first = self.holders if held is self.unwanted else Holders(self.start, held, self.limits)
        edges = list(first.stuck)
        for _ in range(_MOST_RAISES if edges else 0):
            for edge in edges:
                later = first.best_first(first.later(edge.child), edge.child) if is_editable(edge) else []
                untried = (each for each in later if (each.crate, each.compatible_range) not in failed)
                # Requirements that share a package now should share one afterwards.
                asked = {each.features for each in edges if each.child == edge.child}
                if not (release := next(first.usable(untried, edge.child, *asked), None)):
                    return None
                chosen[edge] = release
            # Members that inherit a requirement share it, and the highest of their versions serves them all.
            by_version = sorted(chosen.items(), key=lambda item: item[1].key)
            trial = self.start.raised(
                {place_of(edge.parent, edge.declaration): each.version.partition("+")[0] for edge, each in by_version}
            )
            cleared, last = self._clear(trial, first.crates) if trial else (None, None)
            if trial and last and not last.stuck:
                cleared = self._clear_at_once(trial)
            if cleared:
                return cleared
            if last and not last.crates <= first.crates:
                # The new releases lead to the unwanted one through other crates, so those are looked at too.
                first = Holders(self.start, held, self.limits, last.crates)
                edges = list(dict.fromkeys(edges + first.stuck))
            else:
                still_stuck = {edge.declaration.crate for edge in last.stuck} if last else set()
                blamed = [each for edge, each in chosen.items() if edge.declaration.crate in still_stuck]
                failed |= {(each.crate, each.compatible_range) for each in blamed or chosen.values()}
        return None

    def _rivals(self) -> Iterator[Unwanted]:
        """The locked packages that a better release has conflicted with. They must move too."""
        resolver, lockfile = self.start.resolver, self.start.lockfile
        conflicts = [each for each in self.start.refusals if isinstance(each, Failure)]
        for crate in dict.fromkeys(each.crate for failure in conflicts for each in failure.requirements):
            # A `links` value may pass to another crate, and then no requirement on this one is unmet.
            reqs = [each.req for failure in conflicts for each in failure.requirements if each.crate == crate]
            for package in lockfile.packages_of(crate):
                unmet = next((req for req in reqs if not resolver.matches(req, package.version)), None)
                alike = (
                    each.version
                    for each in resolver.candidates(crate)
                    if compatible_range(each.version) == compatible_range(package.version)
                )
                versions = {version for version in alike if not (unmet and resolver.matches(unmet, version))}
                yield Unwanted(
                    crate, frozenset({*versions, package.version}), floor=resolver.version_key(package.version)
                )

    def _harmless(self, trial: Trial | None) -> Trial | None:
        before = self.start.lockfile
        if not (trial := trial and tidied(before, trial, self.limits, self.unwanted)):
            return None
        for move in moves_between(trial.resolver, before, trial.lockfile):
            if (
                move.old
                and move.new
                and is_downgrade(trial.resolver, move)
                and not self._may_go_down(move.old, move.new)
            ):
                self.moved_down = f"The only way moves {move.old} down to {move.new.version}."
                return None
        return trial

    def _may_go_down(self, old: Package, new: Package) -> bool:
        if old in self.holders.targets:
            return not self.unwanted.floor
        # Outside its compatible range, a lower version is another package that something new has brought.
        return old not in self.holders.above and compatible_range(old.version) != compatible_range(new.version)


def is_editable(edge: Edge) -> bool:
    return edge.parent.source is None
