"""Calls a function in another Python process, for work that holds Python's lock.

`multiprocessing` will not do. Forking is unsafe beside DuckDB's threads, and spawning runs the user's script again.
"""

import os
import pickle
import subprocess
import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from typing import TypeVar

from cratehouse.common.errors import CratehouseError

Result = TypeVar("Result")


@contextmanager
def in_a_process(call: Callable[[], Result]) -> Iterator[Callable[[], Result]]:
    """Starts `call`, and yields the function that waits for its result. The process ends with the block."""
    # With `-P`, nothing is imported from the current folder, which may be a project. Ctrl-C reaches only this process.
    with subprocess.Popen(
        [sys.executable, "-P", "-m", __name__],
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        env=os.environ | {"PYTHONPATH": os.pathsep.join(filter(None, sys.path))},
        start_new_session=True,
    ) as process:
        assert process.stdin and process.stdout
        calls, results = process.stdin, process.stdout

        def wait() -> Result:
            written = results.read()
            if code := process.wait():
                raise CratehouseError(
                    f"A worker process ended with code {code}. If the machine ran out of memory, lower --memory."
                )
            result: Result = pickle.loads(written)
            return result

        try:
            # Inside a second pickle, the call is handed over before the other process has to import what it names.
            with suppress(BrokenPipeError):
                pickle.dump(pickle.dumps(call), calls)
                calls.flush()
            yield wait
        finally:
            process.kill()
            with suppress(BrokenPipeError):
                calls.close()


def _answer() -> None:
    call = pickle.load(sys.stdin.buffer)
    threading.Thread(target=_end_with_the_caller, daemon=True).start()
    pickle.dump(pickle.loads(call)(), sys.stdout.buffer)
    sys.stdout.flush()
    os._exit(0)


def _end_with_the_caller() -> None:
    """The system closes the pipe even if the caller is killed."""
    os.read(sys.stdin.fileno(), 1)
    os._exit(1)


if __name__ == "__main__":
    _answer()
