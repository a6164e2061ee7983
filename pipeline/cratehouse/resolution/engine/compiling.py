"""Compiles the solver's search with Numba.

The compiled functions get their state as one C struct, whose fields are 64-bit integers and pointers to the arrays. So
a call passes one word, and nothing is reference counted.
"""

from collections.abc import Callable
from functools import cache
from inspect import isfunction
from pathlib import Path
from types import FunctionType
from typing import Any

import numba
from numba import types
from numba.experimental import structref
from numba.extending import intrinsic, lower_getattr, lower_setattr, models, overload, register_model

from cratehouse.resolution.engine.state import FIELDS
from cratehouse.resolution.kernel.lockfiles import Lockfiles, solve_roots


class _StateType(types.StructRef):
    """Numba's type for a plain pointer to the C struct that holds the solver's state.

    Numba's records cannot hold pointers, and its own `StructRef` counts references. So this type takes only the typing
    of its fields from `StructRef`, and the end of this module says how they are read and written.
    """

    def __init__(self) -> None:
        super().__init__(list(_FIELD_TYPES.items()))
        # The default name lists every field. It goes into each symbol, which makes the assembly ten times as long.
        self.name = "KernelState"


_FIELD_TYPES = {
    name: types.CPointer(getattr(types, array.dtype)) if array else types.int64 for name, array in FIELDS.items()
}
_STATE = _StateType()
_TYPES = {int: types.int64, bool: types.boolean, None: types.void}
# Only `_search` is called from Python.
_OPTIONS = {"no_cpython_wrapper": True, "no_cfunc_wrapper": True, "error_model": "numpy"}
# These run for every step or row. Inlining them halves the time of a search. Inlining all doubles the time to compile.
_INLINED = {
    *("take", "_begin_need", "_satisfy", "_next_candidate", "rival_of", "is_at_limit", "_save_frame", "_try"),
    *("add_edge", "expand_need", "activate_with", "activate", "consult", "enqueue", "next_stacked", "save_sizes"),
    *("_is_transitive", "_add_row", "_are_alike", "release_precedes", "precedes"),
    *("_first_edge_from", "_rank", "_obstacle", "_accepts_prerelease"),
    *("_follow_links", "_ask", "_widened", "is_built"),
}


def compiled_search(cache_folder: Path | None) -> Callable[[int], None] | None:
    """Returns `solve_roots` as machine code, from Numba's cache in `cache_folder` if it is there.

    The function takes the address of a state's struct, and releases the GIL. The result is None where NUMBA_DISABLE_JIT
    is set.
    """
    if numba.config.DISABLE_JIT:
        return None
    # Numba reads this setting when it is told to cache a function, and has no other way to name the folder.
    usual, numba.config.CACHE_DIR = numba.config.CACHE_DIR, str(cache_folder)
    try:
        return numba.njit("void(int64)", nogil=True, cache=bool(cache_folder))(_search)  # type: ignore[no-any-return]
    finally:
        numba.config.CACHE_DIR = usual


def _search(address: int) -> None:
    solve_roots(_state_at(address))


@overload(solve_roots, jit_options=_OPTIONS, strict=False)
def _solve_roots(s):  # type: ignore[no-untyped-def]
    """Gives Numba the solver's entry function, `solve_roots`, with all the functions that it calls compiled.

    Numba calls this only if it does not find the solver's machine code in its cache.
    """
    # The whole is optimized at the end. Each function would otherwise be optimized again within each of its callers.
    level, numba.config.OPT = numba.config.OPT, type(numba.config.OPT)(0)
    try:
        return _with_compiled_callees(solve_roots)
    finally:
        numba.config.OPT = level


@intrinsic
def _state_at(typing_context: Any, address: Any) -> Any:
    """Casts an address to a pointer to the solver's state."""
    return _STATE(types.int64), lambda context, builder, _, given: builder.inttoptr(
        given[0], context.get_value_type(_STATE)
    )


@cache
def _compile(function: FunctionType) -> Any:
    """Compiles one function of the solver's search with Numba, for the types that its annotations name."""
    *parameters, result = (
        _STATE if kind in Lockfiles.__mro__ else _TYPES[kind] for kind in function.__annotations__.values()
    )
    compile_it = numba.njit(result(*parameters), forceinline=function.__name__ in _INLINED, **_OPTIONS)
    return compile_it(_with_compiled_callees(function))


def _with_compiled_callees(function: Any) -> FunctionType:
    """Returns a copy of a function of the solver's search that calls the compiled versions of the other ones."""
    scope = function.__globals__
    callees = {name: _compile(scope[name]) for name in function.__code__.co_names if isfunction(scope.get(name))}
    return FunctionType(function.__code__, scope | callees)


def _define_field(name: str, place: int) -> None:
    """Tells Numba how to read and write the field `name` of the solver's state.

    The state is a C struct of 64-bit words, and `place` is the index of this field's word.
    """
    kind = _FIELD_TYPES[name]

    def address(context: Any, builder: Any, state: Any) -> Any:
        words = builder.bitcast(state, context.get_value_type(kind).as_pointer())
        return builder.gep(words, [context.get_constant(types.int64, place)])

    @lower_getattr(_StateType, name)
    def read(context: Any, builder: Any, state_type: Any, state: Any) -> Any:
        return builder.load(address(context, builder, state))

    @lower_setattr(_StateType, name)
    def write(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        builder.store(
            context.cast(builder, arguments[1], signature.args[1], kind), address(context, builder, arguments[0])
        )


register_model(_StateType)(models.OpaqueModel)
structref.define_attributes(_StateType)
for field_place, field_name in enumerate(FIELDS):
    _define_field(field_name, field_place)
