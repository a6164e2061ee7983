"""Runs the kernel over many roots: gives it room, loads the crates that it asks for, and compiles it when that pays."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from cratehouse.resolution import machine_code
from cratehouse.resolution.kernel.candidates import UNLIMITED
from cratehouse.resolution.kernel.features import WITH_DEFAULTS, empty_cache
from cratehouse.resolution.kernel.memory import CacheFull, OutOfSteps, SearchFull
from cratehouse.resolution.registry import Registry
from cratehouse.resolution.workspace import Array, Workspace

# The most candidates that are tried for one root.
STEP_LIMIT = 1_000_000

# Python takes about as long over this many steps as it takes to load the compiled kernel, and to compile it.
_STEPS_OF_LOADING, _STEPS_OF_COMPILING = 1_000, 500_000
# Working out a need and its candidates takes as long as this many steps.
_STEPS_PER_NEED = 6
# The mean over the whole registry.
_STEPS_PER_ROOT = 400
# A cache of this size is emptied when it is full, and a smaller one grows.
_LARGE_CACHE = 1 << 20


class Member(NamedTuple):
    release: int
    # One of `WITHOUT_DEFAULTS`, `WITH_DEFAULTS` and `EVERYTHING`.
    defaults: int = WITH_DEFAULTS
    features: Sequence[int] = ()


class Root(NamedTuple):
    members: Sequence[Member]
    as_of: int = UNLIMITED
    rust_version: int = UNLIMITED


@dataclass(frozen=True)
class Locks:
    """What an existing lockfile, or a supposed yank, changes about the releases."""

    # Bits to add to `release_flags`.
    flags: Mapping[int, int]
    # Pairs of a parent and the release that it is locked to, and of a release and its `--precise` replacement.
    edges: Sequence[tuple[int, int]] = ()
    precise: Sequence[tuple[int, int]] = ()
    has_lockfile: bool = False


@dataclass(frozen=True)
class Solved:
    """The results for some of the roots: the arrays of `kernel.lockfiles.Lockfiles`, cut to what they hold."""

    registry: Registry
    arrays: dict[str, Array]

    def __getitem__(self, name: str) -> Array:
        return self.arrays[name]


class Solver:
    """For one thread. `load` must add the crates with the given names to the registry."""

    def __init__(self, registry: Registry, load: Callable[[list[str]], None], compiled: bool = False) -> None:
        self.registry, self.load, self.compiled = registry, load, compiled
        self._room = {"cache": 1 << 16, "search": 1 << 14}
        self._workspace: Workspace | None = None
        self._locks: Locks | None = None
        # For all calls together, so that many small ones also lead to compiling.
        self._steps_allowed = _most_interpreted_steps()

    def solve(self, roots: Sequence[Root], locks: Locks | None = None) -> Iterator[Solved]:
        """Each root is in one of the results, where `result_root` is its place in `roots`."""
        # Each package of an existing lockfile takes at least a need and a step.
        least_steps = len(locks.flags) * (_STEPS_PER_NEED + 1) if locks else 0
        self.compiled = self.compiled or is_worth_compiling(len(roots)) or least_steps > self._steps_allowed
        if self._workspace and locks != self._locks:
            empty_cache(self._workspace.state)
        self._locks = locks
        # The cache serves one date and Rust version at a time.
        waiting = sorted(range(len(roots)), key=lambda place: roots[place][1:])
        while waiting:
            places, done = np.array(waiting), set()
            wanted: set[int] = set()
            for solved in self._solve_loaded([roots[place] for place in waiting], wanted):
                solved.arrays["result_root"] = places[solved["result_root"]]
                done.update(solved["result_root"].tolist())
                yield solved
            waiting = [place for place in waiting if place not in done]
            if waiting:
                self.load([self.registry.text(crate) for crate in wanted])

    def _solve_loaded(self, roots: list[Root], wanted: set[int]) -> Iterator[Solved]:
        """Skips the roots that meet a crate which is not loaded, and adds such crates to `wanted`."""
        given = _arrays_of_roots(roots) | self._arrays_of_locks()
        next_root = 0
        while next_root < len(roots):
            workspace = self._prepared_workspace(given)
            state = workspace.state
            state.next_root, state.root_end, state.wanted_count = next_root, len(roots), 0
            was_empty, needs_before = state.pair_count == 0, state.need_count
            # A run that is cut short leaves the workspace in the middle of a root.
            self._workspace = None
            try:
                workspace.run()
                self._workspace = workspace
            except OutOfSteps:
                self.compiled = True
            except SearchFull:
                self._room["search"] *= 4
            except CacheFull:
                if self._room["cache"] < _LARGE_CACHE or (was_empty and state.next_root == next_root):
                    self._room["cache"] *= 4
            next_root = state.next_root
            self._steps_allowed = state.steps_allowed - _STEPS_PER_NEED * max(0, state.need_count - needs_before)
            if state.wanted_count:
                wanted.update(np.flatnonzero(workspace.arrays["crate_wanted"]).tolist())
                workspace.arrays["crate_wanted"][:] = 0
            if state.result_count:
                yield Solved(self.registry, _results_of(workspace))

    def _prepared_workspace(self, given: dict[str, Array]) -> Workspace:
        registry, workspace = self.registry, self._workspace
        if self.compiled:
            self._room = {name: max(room, _LARGE_CACHE) for name, room in self._room.items()}
        sizes = self._room | {
            "texts": len(registry["text_end"]),
            "releases": len(registry["release_crate"]),
            "dependencies": len(registry["dependency_crate"]),
            "features": len(registry["feature_name"]),
        }
        if not workspace or workspace.sizes != sizes or workspace.compiled != self.compiled:
            workspace = Workspace(sizes, self.compiled)
        workspace.give(registry.arrays | given)
        state, locks = workspace.state, self._locks or Locks({})
        state.step_limit = STEP_LIMIT
        state.steps_allowed = UNLIMITED if self.compiled else self._steps_allowed
        state.doomed_lanes = registry.most_releases_of_a_crate + 1
        state.has_lockfile = int(locks.has_lockfile)
        state.locked_edge_count, state.precise_count = len(locks.edges), len(locks.precise)
        return workspace

    def _arrays_of_locks(self) -> dict[str, Array]:
        if not self._locks:
            return {}
        flags = self.registry["release_flags"].copy()
        flags[list(self._locks.flags)] |= np.array(list(self._locks.flags.values()), flags.dtype)
        edges, precise = (np.array(pairs).reshape(-1, 2).T for pairs in (self._locks.edges, self._locks.precise))
        names = ("release_flags", "locked_parent", "locked_child", "precise_old", "precise_new")
        return dict(zip(names, (flags, *edges, *precise), strict=True))


def is_worth_compiling(root_count: int) -> bool:
    return root_count * _STEPS_PER_ROOT > _most_interpreted_steps()


def _most_interpreted_steps() -> int:
    if machine_code.is_loaded():
        return 0
    return _STEPS_OF_LOADING if machine_code.is_cached() else _STEPS_OF_COMPILING


def _arrays_of_roots(roots: list[Root]) -> dict[str, Array]:
    members = [member for root in roots for member in root.members]
    member_counts = np.array([len(root.members) for root in roots])
    feature_counts = np.array([len(member.features) for member in members])
    return {
        "root_as_of": np.array([root.as_of for root in roots]),
        "root_rust_version": np.array([root.rust_version for root in roots]),
        "root_first_member": np.cumsum(member_counts) - member_counts,
        "root_member_count": member_counts,
        "member_release": np.array([member.release for member in members]),
        "member_defaults": np.array([member.defaults for member in members]),
        "member_first_feature": np.cumsum(feature_counts) - feature_counts,
        "member_feature_count": feature_counts,
        "member_features": np.array([feature for member in members for feature in member.features]),
    }


def _results_of(workspace: Workspace) -> dict[str, Array]:
    """The copies are numbered from 0. So a `..._last_...` becomes where an item's rows end."""
    arrays, results, variants = workspace.arrays, workspace.state.result_count, workspace.state.variant_count
    lengths = [
        (results, ("result_root", "result_steps", "result_last_row", "result_last_note", "result_last_passed_over")),
        (arrays["result_last_row"][results], ("row_variant", "row_depth", "row_parent")),
        (arrays["result_last_note"][results], ("notes",)),
        (arrays["result_last_passed_over"][results], ("passed_over",)),
        (variants, ("variant_release", "variant_last_feature", "variant_last_edge")),
        (arrays["variant_last_feature"][variants], ("variant_features",)),
        (arrays["variant_last_edge"][variants], ("variant_declarations", "variant_children")),
    ]
    copies = {name: arrays[name][1 : length + 1].copy() for length, names in lengths for name in names}
    copies["row_variant"] -= 1
    return copies
