"""Compiles the kernel with Numba. Importing this module takes a second, and its first use on a machine much longer.

The compiled functions get their state as one C struct, whose fields are 64-bit integers and pointers to the arrays. So
a call passes one word, and nothing is reference counted.
"""

import hashlib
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

from cratehouse.resolution import kernel
from cratehouse.resolution.kernel.lockfiles import Lockfiles, solve_roots
from cratehouse.resolution.workspace import FIELDS


class _StateType(types.Type):
    """A pointer to the struct. Numba's own records cannot hold pointers."""


_STATE = _StateType("KernelState")
_FIELD_TYPES = {
    name: types.CPointer(getattr(types, array.dtype)) if array else types.int64 for name, array in FIELDS.items()
}
_TYPES = {int: types.int64, bool: types.boolean, None: types.void}


@cache
def compiled_search() -> Any:
    """`solve_roots`, for the address of the struct. It releases the GIL."""
    sources = sorted(Path(kernel.__file__).parent.glob("*.py"))
    digest = hashlib.sha256(b"".join(path.read_bytes() for path in sources)).hexdigest()

    def run(address: int) -> None:
        # Numba notices a change only in this file and in the values that the function closes over.
        _solve_roots_at(address, digest)

    signature = types.void(types.int64)
    try:
        return numba.njit(signature, nogil=True, cache=True)(run)
    except (RuntimeError, OSError):
        # Neither the package's folder nor the user's cache folder can be written.
        return numba.njit(signature, nogil=True)(run)


def _solve_roots_at(address: int, digest: str) -> None:
    raise NotImplementedError("Only compiled code calls this.")


@overload(_solve_roots_at, strict=False)
def _compile_solve_roots_at(address: Any, digest: Any) -> Any:
    """Numba calls this only when its cache has no entry."""
    compiled = _compile(solve_roots)
    return lambda address, digest: compiled(_state_at(address))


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
