"""Compiles the kernel with Numba. Importing this module takes a second, and its first use on a machine much longer.

The compiled functions get their state as one C struct, whose fields are 64-bit integers and pointers to the arrays. So
a call passes one word, and nothing is reference counted.
"""

import subprocess
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import cache
from inspect import isfunction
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

from cratehouse.common.terminal import log
from cratehouse.resolution.compiled_cache import cache_folder, is_cached
from cratehouse.resolution.kernel.lockfiles import Lockfiles, solve_roots
from cratehouse.resolution.workspace import FIELDS


class _StateType(types.Type):
    """A pointer to the struct. Numba's own records cannot hold pointers."""


_STATE = _StateType("KernelState")
_FIELD_TYPES = {
    name: types.CPointer(getattr(types, array.dtype)) if array else types.int64 for name, array in FIELDS.items()
}
_TYPES = {int: types.int64, bool: types.boolean, None: types.void}
# What every step or row runs. Inlining these halves a search. Inlining all functions doubles the time to compile.
_INLINED = {
    *("take", "_begin_need", "_satisfy", "_next_candidate", "rival_of", "_is_at_limit", "_save_frame", "_try"),
    *("add_edge", "expand_need", "activate_with", "activate", "consult", "enqueue", "next_stacked"),
    *("_is_transitive", "_add_row", "_are_alike", "release_precedes", "precedes"),
}


@cache
def compiled_search() -> Any:
    """`solve_roots`, for the address of the struct. It releases the GIL."""
    if not is_cached():
        log.info("Compiling the solver. That is needed only once.")
        # The process that compiles keeps calling the unoptimized copies of the functions, which take three times as
        # long. So another one fills the cache. -P keeps the working folder, which may be a project, off its path.
        with suppress(OSError):
            cache_folder().mkdir(parents=True, exist_ok=True)
            code = f"from {__name__} import _load_or_compile; _load_or_compile()"
            subprocess.run([sys.executable, "-P", "-c", code], capture_output=True, check=False)
    return _load_or_compile()


def _load_or_compile() -> Any:
    signature = types.void(types.int64)
    try:
        with _numba_setting("CACHE_DIR", str(cache_folder())):
            return numba.njit(signature, nogil=True, cache=True)(_run)
    except (RuntimeError, OSError):
        # No cache folder can be written.
        return numba.njit(signature, nogil=True)(_run)


def _run(address: int) -> None:
    _solve_roots_at(address)


def _solve_roots_at(address: int) -> None:
    raise NotImplementedError("Only compiled code calls this.")


@overload(_solve_roots_at, strict=False)
def _compile_solve_roots_at(address: Any) -> Any:
    """Numba calls this only when its cache has no entry."""
    # The whole is optimized at the end. Each function would otherwise be optimized again within each of its callers.
    with _numba_setting("OPT", type(numba.config.OPT)(0)):
        compiled = _compile(solve_roots)
    return lambda address: compiled(_state_at(address))


@contextmanager
def _numba_setting(name: str, value: object) -> Iterator[None]:
    before = getattr(numba.config, name)
    setattr(numba.config, name, value)
    try:
        yield
    finally:
        setattr(numba.config, name, before)


@intrinsic
def _state_at(typing_context: Any, address: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.inttoptr(arguments[0], context.get_value_type(_STATE))

    return _STATE(address), generate


@cache
def _compile(function: FunctionType) -> Any:
    """A compiled copy, which calls compiled copies. The annotations give its one signature."""
    scope = function.__globals__
    callees = {name: _compile(scope[name]) for name in function.__code__.co_names if isfunction(scope.get(name))}
    *parameters, result = (
        _STATE if kind in Lockfiles.__mro__ else _TYPES[kind] for kind in function.__annotations__.values()
    )
    options = {"_nrt": False, "no_cpython_wrapper": True, "no_cfunc_wrapper": True, "error_model": "numpy"}
    options["forceinline"] = function.__name__ in _INLINED
    return numba.njit(result(*parameters), **options)(FunctionType(function.__code__, scope | callees))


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
