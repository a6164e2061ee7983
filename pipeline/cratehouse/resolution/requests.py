"""What the solver can be asked about: a release, or a project that is in no registry."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple


class PackageId(NamedTuple):
    crate: str
    version: str
    # Whether it is a package of the `Project`, and not a release.
    own: bool = False


# Each package of a lockfile, and those that it depends on.
PackageGraph = Mapping[PackageId, Collection[PackageId]]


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
class Update:
    """`cargo update -p crate@version`, with or without `--precise`."""

    package: PackageId
    precise: str | None = None


@dataclass(frozen=True)
class Previous:
    """An existing lockfile, of which as much is kept as Cargo keeps."""

    packages: PackageGraph
    updates: Sequence[Update] = ()
