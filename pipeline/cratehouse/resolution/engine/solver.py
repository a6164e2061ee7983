"""Finds the lockfiles of many releases or workspaces by running the search in `kernel/`.

It gives the search its memory, loads the crates that the search asks for, and has it compiled when that saves time.
"""

import ctypes
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

import numpy as np

from cratehouse.common.parallel import Lender, threaded
from cratehouse.resolution.engine import machine_code
from cratehouse.resolution.engine.locks import NO_LOCKS, Locks
from cratehouse.resolution.engine.results import Results
from cratehouse.resolution.engine.state import State
from cratehouse.resolution.engine.verdicts import STEP_LIMIT
from cratehouse.resolution.kernel.candidates import UNLIMITED
from cratehouse.resolution.kernel.features import WITH_DEFAULTS, empty_cache
from cratehouse.resolution.kernel.lockfiles import STEPS_PER_NEED, solve_roots
from cratehouse.resolution.kernel.memory import CacheFull, OutOfSteps, SearchFull
from cratehouse.resolution.platforms import Platforms
from cratehouse.resolution.store.arrays import Array, Arrays

# Python takes about as long over this many steps as it takes to load the compiled kernel, and to compile it.
_STEPS_OF_LOADING, _STEPS_OF_COMPILING = 30_000, 800_000
# The mean over the whole registry.
_STEPS_PER_ROOT = 400
# Python handles a signal only between two runs of the kernel, so a run ends after about this many steps.
_STEPS_PER_RUN = 300_000
# How many roots a thread takes at once. Neighbours are often releases of one crate, and share most of their search.
_ROOTS_AT_A_TIME = 128
# A cache of this size is emptied when it is full, and a smaller one grows.
_LARGE_CACHE = 1 << 20


class Member(NamedTuple):
    """A package that a search starts from, with the features that are asked of it."""

    release: int
    # One of `WITHOUT_DEFAULTS`, `WITH_DEFAULTS` and `EVERYTHING`.
    defaults: int = WITH_DEFAULTS
    features: Sequence[int] = ()


class Root(NamedTuple):
    """What one lockfile is made for: one release, or the members of a workspace."""

    members: Sequence[Member]
    as_of: int = UNLIMITED
    rust_version: int = UNLIMITED


class Solver:
    """Finds the lockfiles of many releases or workspaces, for one thread at a time.

    `load` must add the crates with the given names to `arrays`. If `check` is given, the search pauses regularly to
    call it, and it may raise to stop the work. Without it, the search goes on until its results fill their memory,
    which is faster. Many roots are solved in up to `threads` threads, which takes memory for each.
    """

    def __init__(
        self,
        arrays: Arrays,
        load: Callable[[list[str]], None],
        check: Callable[[], None] | None = None,
        compiled: bool = False,
        threads: int = 1,
    ) -> None:
        self._arrays, self._load, self._check, self._compiled = arrays, load, check, compiled
        self._helpers = [Solver(arrays, load, check, compiled=True) for _ in range(threads - 1)]
        self._room = {"cache": 1 << 16, "search": 1 << 14}
        self._state: State | None = None
        self._locks = NO_LOCKS
        self._roots, self._of_roots = list[Root](), dict[str, Array]()
        self._built_for: Platforms | None = None
        # For all calls together, so that many small ones also lead to compiling.
        self._steps_allowed = _most_interpreted_steps()

    def expect(self, steps: int) -> None:
        """Announces about how many search steps are to come. If they are many, the compiled solver runs them all."""
        self._compiled = self._compiled or steps > self._steps_allowed

    def solve(
        self, roots: Sequence[Root], locks: Locks = NO_LOCKS, built_for: Platforms | None = None
    ) -> Iterator[Results]:
        """Yields the lockfiles of `roots` in batches. A batch's `places` has their indices in `roots`.

        With `built_for`, the results also tell which packages a build for those platforms compiles.
        """
        self.expect(len(roots) * _STEPS_PER_ROOT)
        if self._state and locks is not self._locks:
            empty_cache(self._state.fields)
        self._locks, self._built_for = locks, built_for
        # The cache serves one date and Rust version at a time.
        waiting = sorted(range(len(roots)), key=lambda place: roots[place][1:])
        while waiting:
            done, wanted = set[int](), set[int]()
            # Locks alter the arrays, which all threads share.
            is_shared = self._helpers and self._compiled and locks is NO_LOCKS and len(waiting) > _ROOTS_AT_A_TIME
            solve = self._solve_in_threads if is_shared else self._solve_loaded
            for results in solve([roots[place] for place in waiting], np.array(waiting), wanted):
                done.update(results.places.tolist())
                yield results
            if waiting := [place for place in waiting if place not in done]:
                self._load([self._arrays.text(crate) for crate in wanted])

    def _solve_in_threads(self, roots: list[Root], places: Array, wanted: set[int]) -> Iterator[Results]:
        """Shares the work of `_solve_loaded` with the helpers. No crate may be loaded until it has ended."""
        solvers = [self, *self._helpers]
        idle = Lender(solvers)

        def solve_some(start: int) -> list[Results]:
            some = slice(start, start + _ROOTS_AT_A_TIME)
            with idle.lent() as solver:
                solver._built_for = self._built_for
                return list(solver._solve_loaded(roots[some], places[some], wanted))

        # The results come in order. With more threads than solvers, one hard root does not hold up the others.
        for found in threaded(solve_some, range(0, len(roots), _ROOTS_AT_A_TIME), 8 * len(solvers)):
            yield from found

    def _solve_loaded(self, roots: list[Root], places: Array, wanted: set[int]) -> Iterator[Results]:
        """Yields the lockfiles of those `roots` whose search reads only crates that are loaded already.

        The numbers of the crates that the other searches lacked are added to `wanted`.
        """
        ranges = {patch.release: patch.compatible_range for patch in self._locks.patches if patch.compatible_range}
        # A project is solved many times in a row.
        if roots != self._roots:
            self._roots, self._of_roots = roots, _arrays_of_roots(roots)
        given = self._arrays.named | self._locks.arrays() | self._of_roots
        next_root = 0
        while next_root < len(roots):
            if self._check:
                self._check()
            search = machine_code.compiled_search() if self._compiled else None
            state = self._prepared_state(given, bool(search))
            s = state.fields
            s.next_root, s.root_end, s.wanted_count = next_root, len(roots), 0
            was_empty, needs_before = s.pair_count == 0, s.need_count
            # A run that is cut short leaves the state in the middle of a root.
            self._state = None
            try:
                with self._arrays.altered(self._locks.flags, release_range=ranges):
                    search(ctypes.addressof(s)) if search else solve_roots(s)
                self._state = state
            except OutOfSteps:
                self._compiled = True
            except SearchFull:
                self._room["search"] *= 4
            except CacheFull:
                if self._room["cache"] < _LARGE_CACHE or (was_empty and s.next_root == next_root):
                    self._room["cache"] *= 4
            next_root = s.next_root
            self._steps_allowed = s.steps_allowed - STEPS_PER_NEED * max(0, s.need_count - needs_before)
            if s.wanted_count:
                wanted.update(np.flatnonzero(state.arrays["crate_wanted"]).tolist())
                state.arrays["crate_wanted"][:] = 0
            if s.result_count:
                yield Results(self._arrays, state, places)

    def _prepared_state(self, given: dict[str, Array], compiled: bool) -> State:
        """Returns the memory for the next call of the search. That of the last call is reused if it still fits."""
        if compiled:
            self._room = {name: max(room, _LARGE_CACHE) for name, room in self._room.items()}
        state, sizes = self._state, self._room | self._arrays.sizes()
        if not state or state.sizes != sizes or state.compiled != compiled:
            state = State(sizes, compiled)
        state.give(given)
        state.give_platforms(self._arrays, self._built_for or Platforms())
        s = state.fields
        s.marks_built = self._built_for is not None
        s.step_limit, s.steps_per_run = STEP_LIMIT, _STEPS_PER_RUN if self._check else UNLIMITED
        s.steps_allowed = UNLIMITED if self._compiled else self._steps_allowed
        s.doomed_lanes = self._arrays.most_releases_of_a_crate + 1
        for name, count in self._locks.counts().items():
            setattr(s, name, count)
        return state


def is_worth_compiling(root_count: int) -> bool:
    return root_count * _STEPS_PER_ROOT > _most_interpreted_steps()


def expect_roots(count: int) -> None:
    """Announces how many crates a build will resolve, and starts compiling the solver if that is going to pay."""
    if is_worth_compiling(count) and not (machine_code.is_loaded() or machine_code.is_cached()):
        machine_code.start_compiling()


def _most_interpreted_steps() -> int:
    """Returns the number of search steps above which waiting for the compiled solver beats running it in Python."""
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
