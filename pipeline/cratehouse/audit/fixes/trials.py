"""Simulates edits to a project's manifests and runs of `cargo update`."""

from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass, field, replace

import msgspec

from cratehouse.audit.fixes.limits import Limits
from cratehouse.audit.fixes.new_packages import NewPackages
from cratehouse.audit.moves import moves_between
from cratehouse.common import credentials
from cratehouse.common.errors import CratehouseError
from cratehouse.parsing.manifest import Declaration, Place
from cratehouse.resolution import Failure, Graph, Lockfile, Package, Resolver, Update

# Requirements to raise in the project's manifests: the new text for each place.
Raises = Mapping[Place, str]
REFRESH = ("cargo", "update", "--workspace")


@dataclass(frozen=True, eq=False)
class UpdateTrial:
    """A project as it would be after raising the requirements in `raises` and running `commands`."""

    resolver: Resolver
    graph: Graph
    raises: Raises = field(default_factory=dict)
    commands: tuple[tuple[str, ...], ...] = ()
    # The lockfile before any command, which Cargo starts from once manifests are edited. None without a lockfile.
    on_disk: Graph | None = None
    # Why steps failed: Cargo would refuse them, or we could not work them out. A project's trials share the list.
    refusals: list[Failure | CratehouseError] = field(default_factory=list)
    # The outcome of each command that was tried on this trial, since several findings often need the same one.
    _next: dict[object, "UpdateTrial | Failure | CratehouseError"] = field(default_factory=dict, init=False)
    _new: dict[tuple[Lockfile, bool], NewPackages] = field(default_factory=dict, init=False)

    @property
    def lockfile(self) -> Lockfile:
        return self.graph.lockfile

    def new_since(self, before: Lockfile, limits: Limits) -> NewPackages:
        """Returns the packages that this simulated project locks and `before` lacks, with any reasons to avoid them."""
        if (key := (before, limits.minds_rust)) not in self._new:
            self._new[key] = NewPackages(before, self.graph, limits)
        return self._new[key]

    def updated(self, *updates: Update) -> "UpdateTrial | None":
        """Returns the project after one `cargo update` of these packages, or of all. None if Cargo would fail."""
        return self._after(updates, self.graph, updates or None, self._command(updates), self.raises)

    def later(self) -> "UpdateTrial":
        """Returns the project as it will be once every release has reached Cargo's minimum publish age."""

        def aged(graph: Graph) -> Graph:
            return replace(graph, workspace=replace(graph.workspace, min_publish_ages={}))

        return replace(self, graph=aged(self.graph), on_disk=self.on_disk and aged(self.on_disk), refusals=[])

    def raised(self, raises: Raises) -> "UpdateTrial | None":
        """Returns the project after these edits and `cargo update --workspace`. None if Cargo would fail."""

        def edited(package: Package, declaration: Declaration) -> Declaration:
            return msgspec.structs.replace(declaration, req=raises.get(place_of(package, declaration), declaration.req))

        start = self.on_disk or self.graph
        own = {
            package: msgspec.structs.replace(
                manifest, declarations=[edited(package, declaration) for declaration in manifest.declarations]
            )
            for package, manifest in start.own.items()
        }
        updates = () if self.on_disk else None
        return self._after(frozenset(raises.items()), start.declaring(own), updates, REFRESH, raises)

    def doubt_since(self, before: Lockfile) -> str | None:
        """Returns why Cargo, starting from `before`, may write another lockfile than the simulated one, or None."""
        after, own = self.lockfile, self.graph.own
        guessed = [package for package in after.dependencies if package in own and own[package].is_guessed]
        if package := next((package for package in guessed if package in after.crates), None):
            return f"The warehouse lacks {package}, so it is older than the lockfile."
        moves = moves_between(self.resolver, before, after)
        for move in moves:
            if any(patch.crate == move.crate and patch.source for patch in after.unused_patches):
                return f"The patch of {move.crate} comes from git, and may come into use."
        above = before.above(move.old for move in moves if move.old) | after.above(
            move.new for move in moves if move.new
        )
        if package := next((package for package in guessed if package in above), None):
            return f"The manifest of {package} cannot be read, so its requirements were guessed."
        return after.doubt and f"The warehouse cannot tell all: {after.doubt}."

    def _command(self, updates: tuple[Update, ...]) -> tuple[str, ...]:
        words = ["cargo", "update"]
        namesakes = Counter(locked[:2] for locked in (*self.lockfile.dependencies, *self.lockfile.unused_patches))
        for package, precise in updates:
            source = f"{credentials.redact(package.source or '')}#" if namesakes[package[:2]] > 1 else ""
            words += ["-p", f"{source}{package.crate}@{package.version}", *(["--precise", precise] if precise else [])]
        return tuple(words)

    def _after(
        self, key: object, graph: Graph, updates: tuple[Update, ...] | None, command: tuple[str, ...], raises: Raises
    ) -> "UpdateTrial | None":
        if key not in self._next:
            try:
                solved = self.resolver.update(graph, updates)
                self._next[key] = (
                    solved
                    if isinstance(solved, Failure)
                    else replace(self, graph=solved, raises=raises, commands=(*self.commands, command))
                )
            except CratehouseError as error:
                self._next[key] = error
        if isinstance(outcome := self._next[key], UpdateTrial):
            return outcome
        self.refusals.append(outcome)
        return None


def place_of(package: Package, declaration: Declaration) -> Place:
    """Returns the manifest folder, TOML table and key at which a dependency is declared.

    A dependency that was inferred from the lockfile, because the manifest cannot be read, gets made-up values.
    """
    return declaration.place or Place(str(package), (), declaration.alias)
