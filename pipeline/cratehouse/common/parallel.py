"""Runs work side by side, and stops it."""

import os
import sys
from collections.abc import Callable, Iterable, Iterator, Sized
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from contextvars import ContextVar
from queue import LifoQueue
from threading import Event
from typing import Any, Generic, TypeVar

Item = TypeVar("Item")
Result = TypeVar("Result")
# Applies a function to batches and gives the results in order: in threads, or on a cluster.
RunAll = Callable[[Callable[[Any], Any], list[Any]], Iterable[Any]]


_stop_request: ContextVar[Event | None] = ContextVar("stop_request", default=None)
# How often a thread that waits for git or for a server looks whether it is to stop.
STOP_POLL_SECONDS = 0.2


class Stopped(BaseException):
    """Raised in worker threads to end them when the build has failed or was cancelled.

    Like `KeyboardInterrupt` it is no `Exception`, so that no handler takes it for a fault of the input being read.
    """


@contextmanager
def stop_request() -> Iterator[Event]:
    """Yields an event by which to stop the threads that inherit this block's context, since no signal reaches them.

    Once the event is set, `raise_if_stopped` raises in those threads.
    """
    token = _stop_request.set(event := Event())
    try:
        yield event
    finally:
        _stop_request.reset(token)


def raise_if_stopped() -> None:
    """Raises `Stopped` once the event of the surrounding `stop_request` is set."""
    if (event := _stop_request.get()) and event.is_set():
        raise Stopped


def threaded(function: Callable[[Item], Result], items: Iterable[Item], workers: int) -> Iterator[Result]:
    """Maps a function over items in threads. It takes items only as threads come free, so that memory stays bounded."""
    # A small build has many tables of one part, for which starting a thread takes longer than the work.
    if isinstance(items, Sized) and len(items) <= 1:
        yield from map(function, items)
        return
    pool = ThreadPoolExecutor(workers)
    try:
        running = []
        for item in items:
            running.append(pool.submit(function, item))
            if len(running) > workers:
                yield running.pop(0).result()
        for future in running:
            yield future.result()
    finally:
        pool.shutdown(cancel_futures=True)


class Lender(Generic[Item]):
    """Lends each of a few objects, such as solvers or cursors, to one thread at a time."""

    def __init__(self, items: Iterable[Item]) -> None:
        # The object that came back last has the warmest caches.
        self._idle = LifoQueue[Item]()
        for item in items:
            self._idle.put(item)

    @contextmanager
    def lent(self) -> Iterator[Item]:
        """Waits until an object is free, and keeps it from the other threads within the block."""
        item = self._idle.get()
        try:
            yield item
        finally:
            self._idle.put(item)


@contextmanager
def quick_turns() -> Iterator[None]:
    """Makes a thread that runs Python give way to the others sooner, within the block.

    A thread that comes back from NumPy, Arrow or DuckDB otherwise waits up to 5 ms for its turn, with its core idle.
    """
    before = sys.getswitchinterval()
    sys.setswitchinterval(min(before, 0.0003))
    try:
        yield
    finally:
        sys.setswitchinterval(before)


def cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
