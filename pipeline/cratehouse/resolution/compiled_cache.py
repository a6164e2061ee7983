"""Where the compiled kernel is kept. Finding out whether it is there does not import Numba."""

import hashlib
import os
import sys
from functools import cache
from importlib import metadata
from pathlib import Path

import platformdirs

_HERE = Path(__file__).parent


@cache
def cache_folder() -> Path:
    """Numba would not notice a change to the kernel's files, so each state of them has a folder of its own."""
    sources = [_HERE / "compiling.py", *sorted((_HERE / "kernel").glob("*.py"))]
    # Numba also compiles again when the file that it was given has moved or has a new time.
    setting = f"{_HERE} {sources[0].stat().st_mtime_ns} {sys.version} {metadata.version('numba')}"
    digest = hashlib.sha256(b"".join([os.fsencode(setting), *(path.read_bytes() for path in sources)])).hexdigest()
    return platformdirs.user_cache_path("cratehouse") / digest[:16]


def is_cached() -> bool:
    return any(cache_folder().glob("*/*.nbc"))
