"""Works out the lockfiles that Cargo would write. Other folders use only a `Resolver` and the other names below.

| Folder | Job |
|---|---|
| `kernel/` | Cargo's search, and its rule for what a build compiles, over arrays of integers |
| `store/` | Puts releases from the warehouse, and a project's own packages, into those arrays |
| `engine/` | Runs the kernel, compiled or not, and reads what it found |
| `builds/` | Joins a lockfile with its manifests, to ask what a build compiles and each package's scope |
| `projects/` | Updates a project's lockfile as Cargo would, and searches for the lockfile of a fix |
| `stage/` | Resolves every crate in a build, and finds what a refresh must resolve again |
| `sql/` | The solver as DuckDB functions |
"""

from importlib import import_module
from typing import TYPE_CHECKING

from cratehouse.parsing.lockfile import Lockfile, Package
from cratehouse.resolution.model import (
    EVERY_FEATURE,
    Failure,
    Features,
    Partitions,
    Published,
    Release,
    Request,
    SearchLimit,
    Update,
)
from cratehouse.resolution.platforms import Platform, find_platform, this_machine
from cratehouse.resolution.sql.macros import install_macros

__all__ = [
    "EVERY_FEATURE",
    "Build",
    "Edge",
    "Failure",
    "Features",
    "Graph",
    "Lockfile",
    "Package",
    "Partitions",
    "Platform",
    "Published",
    "Release",
    "Request",
    "Resolver",
    "Rewritten",
    "Scopes",
    "SearchLimit",
    "Solution",
    "Steering",
    "Update",
    "Updater",
    "expect_roots",
    "find_platform",
    "install_macros",
    "resolve_crates",
    "this_machine",
]

if TYPE_CHECKING:
    from cratehouse.resolution.builds.build import Build
    from cratehouse.resolution.builds.graph import Edge, Graph
    from cratehouse.resolution.builds.scopes import Scopes
    from cratehouse.resolution.engine.solver import expect_roots
    from cratehouse.resolution.projects.solution import Solution
    from cratehouse.resolution.projects.updater import Rewritten, Steering, Updater
    from cratehouse.resolution.resolver import Resolver
    from cratehouse.resolution.stage.all_crates import resolve_crates
else:
    _MODULES = {"Build": "builds.build", "Edge": "builds.graph", "Graph": "builds.graph", "Scopes": "builds.scopes"}
    _MODULES |= {"Resolver": "resolver", "resolve_crates": "stage.all_crates", "expect_roots": "engine.solver"}
    _MODULES |= dict.fromkeys(("Rewritten", "Steering", "Updater"), "projects.updater")
    _MODULES |= {"Solution": "projects.solution"}

    def __getattr__(name):
        """Imports a name on its first use, so that a query that resolves nothing does not wait for NumPy."""
        if name not in _MODULES:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        return getattr(import_module(f"{__name__}.{_MODULES[name]}"), name)
