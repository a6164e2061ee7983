"""Runs batches of work side by side."""

import os
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from typing import Any, TypeVar

Item = TypeVar("Item")
Result = TypeVar("Result")
# Applies a function to batches and gives the results in order: in threads, or on a cluster.
RunAll = Callable[[Callable[[Any], Any], list[Any]], Iterable[Any]]


def threaded(function: Callable[[Item], Result], items: Iterable[Item], workers: int) -> Iterator[Result]:
    """Like `map`, but takes items only as workers come free, so that a stream of them stays bounded."""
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


def cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
