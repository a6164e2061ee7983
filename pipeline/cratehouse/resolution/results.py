"""One lockfile as Python objects."""

from dataclasses import dataclass
from typing import NamedTuple

from cratehouse.resolution.requests import PackageId


class Package(NamedTuple):
    id: PackageId
    # 0 for the root.
    depth: int
    features: list[str]
    parent: PackageId | None

    @property
    def crate(self) -> str:
        return self.id.crate

    @property
    def version(self) -> str:
        return self.id.version


class Edge(NamedTuple):
    package: PackageId
    dependency: PackageId
    # As in `dependencies`.
    position: int
    alias: str
    req: str
    kind: str
    target: str | None
    optional: bool


@dataclass(frozen=True)
class Resolution:
    status: str
    reason_code: str | None
    reason: str | None
    # By depth, crate and version. Where there is no solution, these are the packages that did resolve.
    packages: list[Package]
    edges: list[Edge]
