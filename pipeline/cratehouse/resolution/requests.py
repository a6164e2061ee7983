"""What the solver can be asked about: a release, or a project that is in no registry."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple


class PackageId(NamedTuple):
    crate: str
    version: str
    # Whether it is a package of the `Project`, and not a release.
    own: bool = False


@dataclass(frozen=True)
class Release:
    """Solved as for a new package that depends on this release alone."""

    crate: str
    # None means the default version.
    version: str | None = None
    features: Sequence[str] = ()
    default_features: bool = True


@dataclass(frozen=True)
class Dependency:
    # Spelled as in `versions`, or the name of an `OwnPackage`.
    crate: str
    req: str = "*"
    # The key in the manifest, where the dependency is renamed.
    alias: str | None = None
    kind: str = "normal"
    optional: bool = False
    default_features: bool = True
    features: Sequence[str] = ()
    target: str | None = None
    # It names one of the project's packages, whatever `req` says.
    own: bool = False
    # It is in a registry or repository that the warehouse does not hold. It is left out, so the result is approximate.
    elsewhere: bool = False


@dataclass(frozen=True)
class OwnPackage:
    name: str
    version: str = "0.0.0"
    # In Cargo's order: normal, dev and build dependencies and then each target's, each sorted by key.
    dependencies: Sequence[Dependency] = ()
    # As the manifest declares them, without the implicit ones.
    features: Mapping[str, Sequence[str]] = field(default_factory=dict)
    links: str | None = None
    # A workspace member is locked with all its features and dev-dependencies. Another package only as it is asked for.
    member: bool = True


@dataclass(frozen=True)
class Project:
    # In the order of the workspace: its `members`, and each package before those that it depends on by path.
    packages: Sequence[OwnPackage]


@dataclass(frozen=True)
class Locked:
    """What a `Cargo.lock` holds."""

    packages: Sequence[PackageId]
    # The solver's number for each release, or 0 for one that the warehouse lacks. That of an own package is not used.
    releases: Sequence[int]
    # Most lockfiles that a search for a fix tries are judged by their packages alone, so the edges wait until needed.
    find_children: Callable[[], Sequence[Sequence[int]]]

    @cached_property
    def children(self) -> Sequence[Sequence[int]]:
        """For each package, the places in `packages` of those that it depends on. A place may be listed twice."""
        return self.find_children()

    @cached_property
    def own_places(self) -> list[int]:
        return [place for place, package in enumerate(self.packages) if package.own]

    @cached_property
    def places(self) -> dict[str, list[int]]:
        """Those of each crate's releases."""
        places: dict[str, list[int]] = {}
        for place, package in enumerate(self.packages):
            if not package.own:
                places.setdefault(package.crate, []).append(place)
        return places

    @cached_property
    def edges_to_namesakes(self) -> list[tuple[int, int]]:
        """The edges that tell which of a crate's several releases a parent has."""
        namesakes = {place for places in self.places.values() if len(places) > 1 for place in places}
        return [(parent, child) for parent, some in enumerate(self.children) for child in some if child in namesakes]


@dataclass(frozen=True)
class Update:
    """`cargo update -p crate@version`, with or without `--precise`."""

    package: PackageId
    precise: str | None = None


@dataclass(frozen=True)
class Previous:
    """An existing lockfile, of which as much is kept as Cargo keeps."""

    locked: Locked
    updates: Sequence[Update] = ()
