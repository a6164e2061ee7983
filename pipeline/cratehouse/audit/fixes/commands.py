"""Finds the `cargo update` commands that lead to a lockfile, by replaying each as Cargo would run it."""

from collections.abc import Callable, Iterator, Mapping, Set
from dataclasses import dataclass, field, replace
from functools import cache

from cratehouse.audit.fixes.harms import Harm, Harms
from cratehouse.audit.locked import Locked
from cratehouse.common import credentials
from cratehouse.parsing.lockfile import compatible_range
from cratehouse.parsing.manifest import Place
from cratehouse.resolution import Failure, Package, Rewritten, Solution, Update

# Requirements to raise in the project's manifests: the new text for each place.
Raises = Mapping[Place, str]
REFRESH = ("cargo", "update", "--workspace")
# With this, Cargo itself picks the releases that the project's Rust can build, which would else take a command each.
_PREFER_RUST = ("--config", 'resolver.incompatible-rust-versions="fallback"')


@dataclass(frozen=True)
class Trial:
    """A project as it would be after raising some requirements and running `commands`."""

    solution: Solution
    commands: tuple[tuple[str, ...], ...] = ()
    raises: Raises = field(default_factory=dict)


class Commands:
    """Replays commands on one project. Several findings often need the same one, so each is solved only once."""

    def __init__(self, locked: Locked, harms: Harms) -> None:
        self._locked, self._harms, self._update = locked, harms, cache(locked.updater.update)
        self.start = Trial(locked.start, (REFRESH,) * locked.is_refreshed)

    def reqs(self, raises: Raises) -> frozenset[Rewritten]:
        edges = self._harms.own_edges if raises else []
        return frozenset(
            Rewritten(edge.parent, edge.declaration, req) for edge in edges if (req := raises.get(edge.place))
        )

    def raised(self, raises: Raises) -> Trial | Failure:
        """Returns the project after these edits and `cargo update --workspace`."""
        return self.run(Trial(self._locked.updater.locked, (), raises)) if raises else self.start

    def run(self, trial: Trial, *updates: Update) -> Trial | Failure:
        """Returns the project after one `cargo update` of these packages, or else with `--workspace`."""
        has_file = self._locked.project.lockfile or trial.commands
        question = trial.solution, updates if updates or has_file else None, self.reqs(trial.raises)
        if isinstance(solved := self._update(*question), Failure):
            return solved
        command = ("cargo", "update", *self._arguments(trial.solution, updates)) if updates else REFRESH
        drawbacks = self._harms.of(solved)
        # Without a lockfile, the setting would also change the packages that the command names.
        if has_file and any(drawback.harm is Harm.NEWER_RUST for drawback in drawbacks):
            older = self._update(*question, True)
            if not isinstance(older, Failure) and len(self._harms.of(older)) < len(drawbacks):
                solved, command = older, command + _PREFER_RUST
        return replace(trial, solution=solved, commands=(*trial.commands, command))

    def towards(self, trial: Trial, target: Solution, wrong_in: Callable[[Solution], Set[Package]]) -> Trial:
        """Runs commands until no package is wrong that `target` lacks, or until no command is left to try.

        Cargo makes most of the moves by itself, so only a package that leads to a wrong one is named.
        """
        used: set[object] = set()
        while wrong := {package for package in wrong_in(trial.solution) if package not in target}:
            if not (after := next(self._steps(trial, target, wrong, used), None)):
                break
            trial = after
        return trial

    def _steps(self, trial: Trial, target: Solution, wrong: Set[Package], used: set[object]) -> Iterator[Trial]:
        """Yields the project after each command that may come next. `used` keeps a release from being pinned twice."""
        solution = trial.solution
        moving = set(filter(self._locked.updater.crate, solution.without(target)))

        def turn(package: Package) -> tuple[bool, int, Package]:
            # A parent takes its dependencies along. But a package that an earlier command has brought in is itself
            # at fault more often than its parent is.
            is_new, height = package not in self._locked.start, len(solution.above([package]))
            return is_new, -height if is_new else height, package

        pending = sorted(moving & solution.above(wrong), key=turn)
        for place, package in enumerate(pending):
            if (goal := self._counterpart(package, target)) and goal not in used:
                after = self.run(trial, Update(package, goal.version if goal.is_published else None))
                if isinstance(after, Failure):
                    # What Cargo held in place must move first.
                    rivals = (copy for need in after.requirements for copy in solution.copies(need.crate))
                    pending[place + 1 : place + 1] = sorted(moving & solution.above(rivals) - {*pending}, key=turn)
                elif package not in after.solution:
                    used.add(goal)
                    yield after
        # These packages can move only together, and Cargo allows no `--precise` then.
        tops = [package for package in pending if len(solution.above([package]) & {*pending}) == 1]
        for packages in dict.fromkeys(tuple(sorted(together)) for together in (tops, moving)):
            if packages and packages not in used:
                used.add(packages)
                after = self.run(trial, *map(Update, packages))
                if not isinstance(after, Failure) and after.solution.releases != trial.solution.releases:
                    yield after

    def _counterpart(self, package: Package, target: Solution) -> Package | None:
        """Returns the package of `target` that takes this one's place: a compatible one, or else the nearest."""
        key, crate = self._locked.resolver.version_key, self._locked.updater.crate(package)
        patches = (patch for patch in self._locked.start.graph.own if patch.crate == package.crate and patch in target)
        copies = sorted([*target.copies(crate or ""), *patches], key=lambda copy: key(copy.version))
        alike = (copy for copy in copies if compatible_range(copy.version) == compatible_range(package.version))
        higher = (copy for copy in copies if key(copy.version) > key(package.version))
        return next(iter([*alike, *higher, *reversed(copies)]), None)

    def _arguments(self, solution: Solution, updates: tuple[Update, ...]) -> Iterator[str]:
        for package, precise in updates:
            source = f"{credentials.redact(package.source or '')}#" if solution.has_namesake(package) else ""
            yield from (
                "-p",
                f"{source}{package.crate}@{package.version}",
                *(["--precise", precise] if precise else []),
            )
