"""Changes how signals such as Ctrl-C are handled, for the length of a `with` block."""

import signal
import threading
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager

STOPPING = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP, signal.SIGQUIT)


@contextmanager
def handled_by(handlers: Mapping[signal.Signals, Callable[..., object]]) -> Iterator[None]:
    """Installs these signal handlers for the block. It does nothing outside the main thread, which gets the signals."""
    is_main = threading.current_thread() is threading.main_thread()
    before = {number: signal.signal(number, handler) for number, handler in handlers.items() if is_main}
    try:
        yield
    finally:
        for number, handler in before.items():
            signal.signal(number, handler)


@contextmanager
def held_back(*numbers: signal.Signals) -> Iterator[None]:
    """Delays these signals until the block ends."""
    held: list[int] = []
    try:
        with handled_by(dict.fromkeys(numbers, lambda number, _: held.append(number))):
            yield
    finally:
        for received in dict.fromkeys(held):
            signal.raise_signal(received)
