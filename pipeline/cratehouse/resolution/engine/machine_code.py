"""Finds the compiled solver in Numba's cache, and has it compiled where it is missing or damaged."""

import hashlib
import shutil
import subprocess
import sys
import threading
from collections.abc import Callable
from contextlib import ExitStack, suppress
from functools import cache
from importlib import metadata
from pathlib import Path

import platformdirs
from filelock import FileLock

from cratehouse.common.terminal import log

_ENGINE = Path(__file__).parent
_loading = threading.Lock()


def compiled_search() -> Callable[[int], None] | None:
    """Returns the compiled solver, or None where NUMBA_DISABLE_JIT is set.

    The first call loads or compiles it. Importing Numba takes a second, so that waits until then too.
    """
    with _loading:
        return _load()


@cache
def start_compiling() -> threading.Thread:
    """Starts another process that compiles the solver into Numba's cache, and returns a thread that waits for it.

    This process can work meanwhile. Also, the process that compiles the solver runs it at half the speed, because it
    keeps the unoptimized functions.
    """
    log.info("Compiling the solver. That is needed only once.")
    command = [sys.executable, "-P", "-c", f"from {__name__} import _load_or_compile as run; run()"]
    # Whatever goes wrong there happens again in this process, where it is reported.
    quiet = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.DEVNULL)
    waiting = threading.Thread(target=subprocess.run, args=[command], kwargs=quiet, daemon=True)
    waiting.start()
    return waiting


def is_loaded() -> bool:
    return bool(_load.cache_info().currsize)


def is_cached() -> bool:
    with suppress(OSError):
        return (_folder() / "checksum").exists()
    return False


@cache
def _load() -> Callable[[int], None] | None:
    if not _is_sound():
        start_compiling().join()
    return _load_or_compile()


def _load_or_compile() -> Callable[[int], None] | None:
    from cratehouse.resolution.engine import compiling

    folder = _folder()
    with ExitStack() as held:
        try:
            folder.parent.mkdir(parents=True, exist_ok=True)
            held.enter_context(FileLock(folder.with_suffix(".lock")))
            if not _is_sound():
                shutil.rmtree(folder, ignore_errors=True)
                folder.mkdir()
            if search := compiling.compiled_search(folder):
                (folder / "checksum").write_bytes(_checksum(folder))
            return search
        except OSError:
            # Without a cache folder that can be written, each process compiles for itself.
            return compiling.compiled_search(None)


def _is_sound() -> bool:
    """Whether the cached machine code matches its checksum. Numba would run a damaged file, and crash."""
    with suppress(OSError):
        return (_folder() / "checksum").read_bytes() == _checksum(_folder())
    return False


@cache
def _folder() -> Path:
    """Returns the cache folder for this version of the solver's source and of Numba.

    Numba itself notices a change only in the file of the function that it caches.
    """
    sources = [_ENGINE / "compiling.py", _ENGINE / "state.py", *sorted((_ENGINE.parent / "kernel").glob("*.py"))]
    digest = hashlib.sha256(
        b"".join([bytes(_ENGINE), metadata.version("numba").encode(), *map(Path.read_bytes, sources)])
    )
    return platformdirs.user_cache_path("cratehouse") / f"solver-{digest.hexdigest()[:16]}"


def _checksum(folder: Path) -> bytes:
    return hashlib.sha256(b"".join(map(Path.read_bytes, sorted(folder.glob("*/*"))))).hexdigest().encode()
