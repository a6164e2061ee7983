"""Times commands and queries, and prints each figure against the one that it is a ratio of."""

import os
import statistics
import subprocess
import sys
import time
from dataclasses import dataclass

import duckdb


@dataclass(frozen=True)
class Cost:
    seconds: float
    # The peak resident memory of the largest process, or 0 where it was not measured.
    gigabytes: float = 0


def run(*command: object, **environment: str) -> Cost:
    started = time.perf_counter()
    process = subprocess.Popen(list(map(str, command)), stdout=sys.stderr, env=os.environ | environment)
    _, status, usage = os.wait4(process.pid, 0)
    process.returncode = os.waitstatus_to_exitcode(status)
    if process.returncode:
        raise subprocess.CalledProcessError(process.returncode, process.args)
    return Cost(time.perf_counter() - started, usage.ru_maxrss * (1 if sys.platform == "darwin" else 1024) / 1e9)


def cratehouse(*arguments: object, **environment: str) -> Cost:
    return run(sys.executable, "-m", "cratehouse", *arguments, **environment)


def query(db: duckdb.DuckDBPyConnection, sql: str, repeats: int = 3) -> Cost:
    """The median time to fetch the whole result."""
    times = []
    for _ in range(repeats):
        started = time.perf_counter()
        db.sql(sql).to_arrow_table()
        times.append(time.perf_counter() - started)
    return Cost(statistics.median(times))


def heading() -> None:
    print("| Work | Seconds | Peak GB | Ratio | To |\n|---|--:|--:|--:|---|", flush=True)


def row(work: str, cost: Cost, yardstick: Cost | None = None, of: str = "") -> None:
    memory = f"{cost.gigabytes:.2f}" if cost.gigabytes else ""
    ratio = f"{cost.seconds / yardstick.seconds:.2f}" if yardstick else ""
    print(f"| {work} | {cost.seconds:.{2 if cost.seconds < 10 else 0}f} | {memory} | {ratio} | {of} |", flush=True)
