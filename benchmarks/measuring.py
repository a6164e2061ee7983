"""Times commands and queries, and prints each figure against the one that it is a ratio of."""

import os
import subprocess
import sys
import time
from collections.abc import Callable
from dataclasses import dataclass

import duckdb


@dataclass(frozen=True)
class Cost:
    seconds: float
    # The peak resident memory of the largest process, or 0 where it was not measured.
    gigabytes: float = 0


# A child's peak counts that of the process that forked it, so a small process stands between.
_MEASURE = """
import resource, subprocess, sys, time
started = time.perf_counter()
subprocess.run(sys.argv[1:], stdout=sys.stderr, check=True)
print(time.perf_counter() - started, resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)
"""


def run(*command: object, **environment: str) -> Cost:
    figures = subprocess.check_output(
        [sys.executable, "-c", _MEASURE, *map(str, command)], env=os.environ | environment
    )
    seconds, peak = map(float, figures.split())
    return Cost(seconds, peak * (1 if sys.platform == "darwin" else 1024) / 1e9)


def cratehouse(*arguments: object, **environment: str) -> Cost:
    return run(sys.executable, "-m", "cratehouse", *arguments, **environment)


def mean(*costs: Cost) -> Cost:
    return Cost(sum(cost.seconds for cost in costs) / len(costs), max(cost.gigabytes for cost in costs))


def median(measure: Callable[[], Cost], repeats: int = 5) -> Cost:
    return sorted((measure() for _ in range(repeats)), key=lambda cost: cost.seconds)[repeats // 2]


def timed(work: Callable[..., object], *arguments: object) -> Cost:
    started = time.perf_counter()
    work(*arguments)
    return Cost(time.perf_counter() - started)


def query(db: duckdb.DuckDBPyConnection, sql: str, repeats: int = 3) -> Cost:
    """The median time to fetch the whole result."""
    return median(lambda: timed(lambda: db.sql(sql).to_arrow_table()), repeats)


def heading() -> None:
    print("| Work | Seconds | Peak GB | Ratio | To |\n|---|--:|--:|--:|---|", flush=True)


def note(text: str) -> None:
    print(f"| {text} | | | | |", flush=True)


def row(work: str, cost: Cost, yardstick: Cost | None = None, of: str = "") -> None:
    memory = f"{cost.gigabytes:.2f}" if cost.gigabytes else ""
    ratio = f"{cost.seconds / yardstick.seconds:.3g}" if yardstick else ""
    print(f"| {work} | {cost.seconds:.{2 if cost.seconds < 10 else 0}f} | {memory} | {ratio} | {of} |", flush=True)
