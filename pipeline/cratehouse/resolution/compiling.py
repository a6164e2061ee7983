"""Compiles the kernel with Numba. `machine_code.py` keeps the result and runs it.

The compiled functions get their state as one C struct, whose fields are 64-bit integers and pointers to the arrays. So
a call passes one word, and nothing is reference counted.
"""

from functools import cache
from inspect import isfunction
from types import FunctionType
from typing import Any

import llvmlite.binding as llvm
import numba
from numba import types
from numba.core.typing.templates import AttributeTemplate
from numba.extending import infer_getattr, lower_getattr_generic, lower_setattr_generic, models, register_model

from cratehouse.resolution.kernel.lockfiles import Lockfiles, solve_roots
from cratehouse.resolution.workspace import FIELDS


class _StateType(types.Type):
    """A pointer to the struct. Numba's own records cannot hold pointers."""


_STATE = _StateType("KernelState")
_FIELD_TYPES = {
    name: types.CPointer(getattr(types, array.dtype)) if array else types.int64 for name, array in FIELDS.items()
}
_TYPES = {int: types.int64, bool: types.boolean, None: types.void}
# With these the code calls nothing in Numba or in Python.
_OPTIONS = {"_nrt": False, "no_cpython_wrapper": True, "no_cfunc_wrapper": True, "error_model": "numpy"}
# What every step or row runs. Inlining these halves a search. Inlining all functions doubles the time to compile.
_INLINED = {
    *("take", "_begin_need", "_satisfy", "_next_candidate", "rival_of", "_is_at_limit", "_save_frame", "_try"),
    *("add_edge", "expand_need", "activate_with", "activate", "consult", "enqueue", "next_stacked"),
    *("_is_transitive", "_add_row", "_are_alike", "release_precedes", "precedes"),
}


def compile_kernel(entry: str) -> Any:
    """An optimized LLVM module, in which `solve_roots` has the name `entry`."""
    # The whole is optimized at the end. Each function would otherwise be optimized again within each of its callers.
    level, numba.config.OPT = numba.config.OPT, type(numba.config.OPT)(0)
    try:
        compiled = _compile(solve_roots)
    finally:
        numba.config.OPT = level
    [whole] = numba.njit(types.void(_STATE), **_OPTIONS)(lambda state: compiled(state)).overloads.values()
    module = llvm.parse_assembly(whole.library.get_llvm_str())
    module.get_function(whole.fndesc.mangled_name).name = entry
    return module


@cache
def _compile(function: FunctionType) -> Any:
    """A compiled copy, which calls compiled copies. The annotations give its one signature."""
    scope = function.__globals__
    callees = {name: _compile(scope[name]) for name in function.__code__.co_names if isfunction(scope.get(name))}
    *parameters, result = (
        _STATE if kind in Lockfiles.__mro__ else _TYPES[kind] for kind in function.__annotations__.values()
    )
    options = _OPTIONS | {"forceinline": function.__name__ in _INLINED}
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
