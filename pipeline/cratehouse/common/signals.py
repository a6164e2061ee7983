"""Keeps a signal from cutting a short piece of work in two."""

import signal
import threading
from collections.abc import Iterator
from contextlib import contextmanager

STOPPING = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP, signal.SIGQUIT)


@contextmanager
def held_back(*numbers: signal.Signals) -> Iterator[None]:
    """A signal that arrives in the block takes effect after it. Only the main thread can do this, or needs to."""
    is_main = threading.current_thread() is threading.main_thread()
    held: list[int] = []
    handlers = {each: signal.signal(each, lambda number, _: held.append(number)) for each in numbers if is_main}
    try:
        yield
    finally:
        for number, handler in handlers.items():
            signal.signal(number, handler)
        for received in dict.fromkeys(held):
            signal.raise_signal(received)
