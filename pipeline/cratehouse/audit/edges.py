"""A locked package's dependencies, joined with its declarations. A lockfile alone has no kinds and no features."""

from typing import NamedTuple

from cratehouse.audit.declared import EVERY_FEATURE, Declared, Features
from cratehouse.parsing.lockfile import Package
from cratehouse.parsing.manifest import Declaration


class Edge(NamedTuple):
    parent: Package
    child: Package
    declaration: Declaration
    # What the parent asks of the child.
    features: Features


class Edges:
    """Those that leave one package. `links` has the locked packages that satisfy each of its declarations."""

    def __init__(
        self, package: Package, declared: Declared, children: list[Package], links: dict[Declaration, list[Package]]
    ) -> None:
        self.package, self.declared, self.links = package, declared, links
        explained = {child for some in links.values() for child in some}
        # No declaration explains these, so they may ask for any feature. Of a git package, that is all of its edges.
        self.undeclared = [
            Edge(package, each, guessed(each), EVERY_FEATURE) for each in children if each not in explained
        ]
        self._turned_on: dict[tuple[Features, bool], tuple[list[Edge], int]] = {}

    def turned_on(self, features: Features, in_lockfile: bool) -> tuple[list[Edge], int]:
        """Also counts the declarations that are on, and that the lockfile has no package for."""
        if (key := (features, in_lockfile)) not in self._turned_on:
            needs, links = self.declared.needs(features, in_lockfile), self.links
            edges = [Edge(self.package, child, each, asked) for each, asked in needs for child in links.get(each, ())]
            self._turned_on[key] = edges + self.undeclared, sum(not links.get(each) for each, _ in needs)
        return self._turned_on[key]

    def locked(self) -> list[Edge]:
        """All of them, whether on or not."""
        pairs = ((each, child) for each, children in self.links.items() for child in children)
        return [Edge(self.package, child, each, EVERY_FEATURE) for each, child in pairs] + self.undeclared


def guessed(child: Package) -> Declaration:
    """What `cargo add` would have written."""
    return Declaration(child.crate, str(child), f"^{child.version.partition('+')[0]}", default_features=False)
