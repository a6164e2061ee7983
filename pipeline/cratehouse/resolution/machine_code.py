"""Keeps the compiled kernel in the user's cache folder, and runs it.

Numba's own cache takes over a second to open, because it imports all of Numba. An object file needs only LLVM's loader.
"""

import ctypes
import hashlib
import os
import pickle
import platform
import sys
import threading
from contextlib import suppress
from functools import cache
from importlib import metadata
from pathlib import Path
from typing import Any

import platformdirs

from cratehouse.common.errors import CratehouseError
from cratehouse.common.files import replacing
from cratehouse.common.terminal import log

# The name of `solve_roots` in the object file.
ENTRY = "cratehouse_solve_roots"

_HERE = Path(__file__).parent
_loading = threading.Lock()


class _Raised(ctypes.Structure):
    """Where Numba leaves an exception: a pickle of its class, its arguments and its place."""

    _fields_ = [("pickle", ctypes.c_void_p), ("length", ctypes.c_int32)]


# Numba's calling convention: the place for a result, that for an exception, and then the arguments.
_Search = ctypes.CFUNCTYPE(ctypes.c_int32, ctypes.c_void_p, ctypes.POINTER(ctypes.POINTER(_Raised)), ctypes.c_void_p)


def solve_roots_at(address: int) -> None:
    """`solve_roots`, for the address of the state's struct. It releases the GIL."""
    with _loading:
        search = _search()
    raised = ctypes.POINTER(_Raised)()
    search(ctypes.byref(ctypes.c_void_p()), ctypes.byref(raised), address)
    if raised:
        raise pickle.loads(ctypes.string_at(raised.contents.pickle, raised.contents.length))[0]


@cache
def _search() -> Any:
    return _Search(load().get_function_address(ENTRY))


def is_cached() -> bool:
    return os.access(cache_path(), os.R_OK)


def is_loaded() -> bool:
    return bool(load.cache_info().currsize)


@cache
def cache_path() -> Path:
    """Each state of the kernel's files has an object file of its own."""
    sources = [_HERE / "compiling.py", _HERE / "workspace.py", *sorted((_HERE / "kernel").glob("*.py"))]
    setting = f"{sys.platform} {platform.machine()} {metadata.version('numba')} {metadata.version('llvmlite')}"
    digest = hashlib.sha256(b"".join([setting.encode(), *(path.read_bytes() for path in sources)])).hexdigest()
    return platformdirs.user_cache_path("cratehouse") / f"solver-{digest[:16]}.o"


@cache
def load() -> Any:
    """The LLVM engine that holds the kernel."""
    import llvmlite.binding as llvm

    llvm.initialize_native_target()
    llvm.initialize_native_asmprinter()
    # The code is for any processor of this architecture, since machines may share a home folder.
    machine = llvm.Target.from_default_triple().create_target_machine(opt=3, jit=True)
    engine = llvm.create_mcjit_compiler(llvm.parse_assembly(""), machine)
    engine.add_object_file(llvm.ObjectFileRef.from_data(_object_file(machine)))
    engine.finalize_object()
    return engine


def _object_file(machine: Any) -> bytes:
    with suppress(OSError):
        return cache_path().read_bytes()
    log.info("Compiling the solver. That is needed only once.")
    from cratehouse.resolution.compiling import compile_kernel

    code = bytes(machine.emit_object(compile_kernel(ENTRY)))
    # Without a cache folder that can be written, each process compiles for itself.
    with suppress(OSError, CratehouseError):
        cache_path().parent.mkdir(parents=True, exist_ok=True)
        with replacing(cache_path()) as draft:
            draft.write_bytes(code)
    return code
