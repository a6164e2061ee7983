"""Gives the kernel's functions to Numba.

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
from numba.core.typing.templates import AttributeTemplate
from numba.extending import (
    infer_getattr,
    intrinsic,
    lower_getattr_generic,
    lower_setattr_generic,
    models,
    overload,
    register_model,
)

from cratehouse.resolution.engine.state import FIELDS
from cratehouse.resolution.kernel.lockfiles import Lockfiles, solve_roots


class _StateType(types.Type):
    """A pointer to the struct. Numba's own records cannot hold pointers."""


_STATE = _StateType("KernelState")
_FIELD_TYPES = {
    name: types.CPointer(getattr(types, array.dtype)) if array else types.int64 for name, array in FIELDS.items()
}
_TYPES = {int: types.int64, bool: types.boolean, None: types.void}
# Only `_search` is called from Python.
_OPTIONS = {"no_cpython_wrapper": True, "no_cfunc_wrapper": True, "error_model": "numpy"}
# What every step or row runs. Inlining these halves a search. Inlining all functions doubles the time to compile.
_INLINED = {
    *("take", "_begin_need", "_satisfy", "_next_candidate", "rival_of", "_is_at_limit", "_save_frame", "_try"),
    *("add_edge", "expand_need", "activate_with", "activate", "consult", "enqueue", "next_stacked"),
    *("_is_transitive", "_add_row", "_are_alike", "release_precedes", "precedes"),
}


def compiled_search(cache_folder: Path | None) -> Callable[[int], None] | None:
    """`solve_roots` for the address of a state's struct, from Numba's cache if it is there. It releases the GIL.

    None where NUMBA_DISABLE_JIT is set.
    """
    if numba.config.DISABLE_JIT:
        return None
    # Numba reads this setting when it is told to cache a function, and has no other way to name the folder.
    usual, numba.config.CACHE_DIR = numba.config.CACHE_DIR, str(cache_folder)
    try:
        search = numba.njit(nogil=True, cache=bool(cache_folder))(_search)
    finally:
        numba.config.CACHE_DIR = usual
    search.compile((types.int64,))
    return search  # type: ignore[no-any-return]


def _search(address: int) -> None:
    solve_roots(_state_at(address))


@overload(solve_roots, jit_options=_OPTIONS, strict=False)
def _solve_roots(s):  # type: ignore[no-untyped-def]
    """Numba asks for this only where its cache does not have `_search`."""
    # The whole is optimized at the end. Each function would otherwise be optimized again within each of its callers.
    level, numba.config.OPT = numba.config.OPT, type(numba.config.OPT)(0)
    try:
        return _with_compiled_callees(solve_roots)
    finally:
        numba.config.OPT = level


@intrinsic
def _state_at(typing_context: Any, address: Any) -> Any:
    return _STATE(types.int64), lambda context, builder, _, given: builder.inttoptr(
        given[0], context.get_value_type(_STATE)
    )


@cache
def _compile(function: FunctionType) -> Any:
    """The annotations give its one signature."""
    *parameters, result = (
        _STATE if kind in Lockfiles.__mro__ else _TYPES[kind] for kind in function.__annotations__.values()
    )
    compile_it = numba.njit(result(*parameters), forceinline=function.__name__ in _INLINED, **_OPTIONS)
    return compile_it(_with_compiled_callees(function))


def _with_compiled_callees(function: Any) -> FunctionType:
    scope = function.__globals__
    callees = {name: _compile(scope[name]) for name in function.__code__.co_names if isfunction(scope.get(name))}
    return FunctionType(function.__code__, scope | callees)


register_model(_StateType)(models.OpaqueModel)


@infer_getattr
class _FieldTypes(AttributeTemplate):
    key = _StateType

    def generic_resolve(self, state: Any, name: str) -> Any:
        return _FIELD_TYPES[name]


@lower_getattr_generic(_StateType)
def _read_field(context: Any, builder: Any, kind: Any, state: Any, name: str) -> Any:
    return builder.load(_field_address(context, builder, state, name))


@lower_setattr_generic(_StateType)
def _write_field(context: Any, builder: Any, signature: Any, arguments: Any, name: str) -> None:
    value = context.cast(builder, arguments[1], signature.args[1], _FIELD_TYPES[name])
    builder.store(value, _field_address(context, builder, arguments[0], name))


def _field_address(context: Any, builder: Any, state: Any, name: str) -> Any:
    fields = builder.bitcast(state, context.get_value_type(_FIELD_TYPES[name]).as_pointer())
    return builder.gep(fields, [context.get_constant(types.int64, list(FIELDS).index(name))])
