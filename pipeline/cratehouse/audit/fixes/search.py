"""Searches for a fix, smallest change first: the package, then its parents, then the project's requirements."""

from collections.abc import Iterator
from functools import cached_property

from cratehouse.audit.fixes.holders import Holders, Unwanted
from cratehouse.audit.fixes.limits import Limits
from cratehouse.audit.fixes.tidying import tidied
from cratehouse.audit.fixes.trials import UpdateTrial, place_of
from cratehouse.audit.moves import downgrades
from cratehouse.parsing.lockfile import compatible_range
from cratehouse.resolution import Edge, Failure, Package, Release, Update

_MOST_COMMANDS = 16
_MOST_RAISES = 8


class FixSearch:
    """Searches for a way from `start` to a lockfile without the `unwanted` releases.

    Each `by_` method tries one kind of change, and returns the changed project, or None if it finds no way.
    """

    def __init__(self, start: UpdateTrial, unwanted: Unwanted, limits: Limits) -> None:
        self.start, self.unwanted, self.limits = start, unwanted, limits
        # A sentence, if a fix was rejected because it would downgrade a package.
        self.moved_down: str | None = None

    @cached_property
    def holders(self) -> Holders:
        return Holders(self.start, self.unwanted, self.limits)

    def by_update(self) -> UpdateTrial | None:
        """Tries `cargo update` on the packages that the fix must remove, and on dependents that keep them locked."""
        cleared, _ = self._clear(self.start)
        return cleared or (None if self.holders.stuck else self._clear_at_once(self.start))

    def by_manifest(self) -> UpdateTrial | None:
        """Tries to fix the finding by raising version requirements in the project's `Cargo.toml` files."""
        return self._raise(self.unwanted) or next(filter(None, map(self._raise, self._rivals())), None)

    def by_updating_all(self) -> UpdateTrial | None:
        """Tries updating everything, and then narrows that down to the packages that matter.

        Cargo may find a way that the requirements alone do not show, as when it has to backtrack.
        """
        updated = self.start.updated()
        return self._fewest(self.start, updated) if updated and not self.unwanted.within(updated.lockfile) else None

    def nearest(self, trial: UpdateTrial, wanted: list[Release]) -> UpdateTrial:
        """Simulates `cargo update --precise` to the `wanted` releases, where Cargo locked higher compatible ones.

        A command is left out if Cargo would fail, or if it would lock a release that the fix must avoid.
        """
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

    def _clear(
        self, trial: UpdateTrial, crates: frozenset[str] = frozenset()
    ) -> tuple[UpdateTrial | None, Holders | None]:
        """Simulates updating one package at a time, until the releases that the fix must remove are gone.

        Returns a pair. On success it is the changed project and None. On failure it is None and the last analysis, if
        any, of which packages keep those releases locked.
        """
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

    def _moved(self, trial: UpdateTrial, holders: Holders) -> Iterator[UpdateTrial | None]:
        for package in reversed(holders.movable):
            versions: list[str | None] = [release.version for release in holders.moves_of(package)]
            for precise in versions or [None]:
                moved = trial.updated(Update(package, precise))
                if moved and package not in moved.lockfile.crates:
                    # A step on the way may hold a harmful release that a later step takes out again.
                    yield moved if self.unwanted.within(moved.lockfile) else self._harmless(moved)

    def _clear_at_once(self, trial: UpdateTrial) -> UpdateTrial | None:
        """Simulates one `cargo update` of the affected packages and all that depend on them, or else of everything.

        This is for packages that can only be updated together. Returns the fixed project, or None.
        """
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

    def _fewest(self, trial: UpdateTrial, cleared: UpdateTrial) -> UpdateTrial | None:
        """Looks for a smaller `cargo update` that removes the affected releases, given a wide one that does.

        `trial` is the project before the wide update, and `cleared` is the project after it. Returns the project after
        the smallest update found, or None if that locks a release which a fix must avoid.
        """
        packages = sorted(package for package in trial.lockfile.crates if package not in cleared.lockfile.dependencies)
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
            next(
                holders.usable(holders.best_first(holders.later(target), target), target, holders.asked_of(target)),
                None,
            )
            for target in targets
        )
        return self._harmless(self.nearest(cleared, list(filter(None, best))))

    def _raise(self, held: Unwanted) -> UpdateTrial | None:
        """Simulates raising the requirements in the project's manifests that keep the `held` releases locked.

        Each is raised as little as possible. Returns the fixed project, or None if this does not fix the finding.
        """
        chosen: dict[Edge, Release] = {}
        failed: set[tuple[str, int]] = set()
        first = self.holders if held is self.unwanted else Holders(self.start, held, self.limits)
        edges = list(first.stuck)
        for _ in range(_MOST_RAISES if edges else 0):
            for edge in edges:
                later = first.best_first(first.later(edge.child), edge.child) if is_editable(edge) else []
                untried = (
                    candidate for candidate in later if (candidate.crate, candidate.compatible_range) not in failed
                )
                # Requirements that share a package now should share one afterwards.
                asked = {sibling.features for sibling in edges if sibling.child == edge.child}
                if not (release := next(first.usable(untried, edge.child, *asked), None)):
                    return None
                chosen[edge] = release
            # Members that inherit a requirement share it, and the highest of their versions serves them all.
            by_version = sorted(chosen.items(), key=lambda item: item[1].key)
            trial = self.start.raised(
                {
                    place_of(edge.parent, edge.declaration): wanted.version.partition("+")[0]
                    for edge, wanted in by_version
                }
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
                blamed = [tried for edge, tried in chosen.items() if edge.declaration.crate in still_stuck]
                failed |= {(tried.crate, tried.compatible_range) for tried in blamed or chosen.values()}
        return None

    def _rivals(self) -> Iterator[Unwanted]:
        """Yields the locked packages that made a simulated update fail with a conflict.

        Each comes as a set of versions to remove from the lockfile, since removing them may make the fix possible.
        """
        resolver, lockfile = self.start.resolver, self.start.lockfile
        conflicts = [refusal for refusal in self.start.refusals if isinstance(refusal, Failure)]
        for crate in dict.fromkeys(requirement.crate for failure in conflicts for requirement in failure.requirements):
            # A `links` value may pass to another crate, and then no requirement on this one is unmet.
            reqs = [
                requirement.req
                for failure in conflicts
                for requirement in failure.requirements
                if requirement.crate == crate
            ]
            for package in lockfile.packages_of(crate):
                unmet = next((req for req in reqs if not resolver.matches(req, package.version)), None)
                alike = (
                    release.version
                    for release in resolver.candidates(crate)
                    if compatible_range(release.version) == compatible_range(package.version)
                )
                versions = {version for version in alike if not (unmet and resolver.matches(unmet, version))}
                yield Unwanted(
                    crate, frozenset({*versions, package.version}), floor=resolver.version_key(package.version)
                )

    def _harmless(self, trial: UpdateTrial | None) -> UpdateTrial | None:
        """Returns the simulated project with lower releases in place of new packages that have a drawback.

        A drawback is an advisory, for example. Returns None if one remains that the search does not tolerate, or if a
        package is needlessly downgraded.
        """
        before = self.start.lockfile
        if not (trial := trial and tidied(before, trial, self.limits, self.unwanted)):
            return None
        for old, new in downgrades(trial.resolver, before, trial.lockfile):
            if not self._may_go_down(old, new):
                self.moved_down = f"The only way moves {old} down to {new.version}."
                return None
        return trial

    def _may_go_down(self, old: Package, new: Package) -> bool:
        if old in self.holders.targets:
            return not self.unwanted.floor
        # Outside its compatible range, a lower version is another package that something new has brought.
        return old not in self.holders.above and compatible_range(old.version) != compatible_range(new.version)


def is_editable(edge: Edge) -> bool:
    return edge.parent.source is None
