"""Messages and progress bars on standard error."""

import logging
import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from datetime import UTC, datetime

from rich.console import Console
from rich.progress import BarColumn, MofNCompleteColumn, Progress, TextColumn, TimeElapsedColumn

from cratehouse.common.clock import is_in_the_future
from cratehouse.common.parallel import raise_if_stopped

log = logging.getLogger("cratehouse")
console = Console(stderr=True, markup=False, highlight=False, emoji=False, soft_wrap=True)

# Control characters, and the marks that reorder text.
UNPRINTABLE = re.compile("[\x00-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff]")


def printable(text: str) -> str:
    """Replaces control characters, which a terminal would obey, by visible backslash escapes."""
    return UNPRINTABLE.sub(lambda match: match[0].encode("unicode_escape").decode(), text)


def printable_lines(text: str) -> str:
    return "\n".join(map(printable, text.split("\n")))


def time_and_age(time: datetime) -> str:
    if is_in_the_future(time):
        return f"{time:%Y-%m-%d %H:%M:%S} UTC (in the future)"
    seconds = max(0, int((datetime.now(UTC) - time).total_seconds()))
    units = (("days", 86400), ("hours", 3600), ("minutes", 60))
    unit, size = next(((unit, size) for unit, size in units if seconds >= 2 * size), ("seconds", 1))
    return f"{time:%Y-%m-%d %H:%M:%S} UTC ({seconds // size} {unit} ago)"


def say(message: str) -> None:
    console.print(printable_lines(message))


class _Handler(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        say(("warning: " if record.levelno >= logging.WARNING else "") + record.getMessage())


def show_messages() -> None:
    log.handlers[:] = [_Handler()]
    log.setLevel(logging.INFO)
    log.propagate = False


# Inputs that load side by side share one display, since a terminal has room for only one.
_bars = Progress(
    BarColumn(),
    MofNCompleteColumn(),
    TextColumn("{task.description}"),
    TimeElapsedColumn(),
    console=console,
    transient=True,
)


@contextmanager
def progress(unit: str, total: int | None = None) -> Iterator[Callable[[int], None]]:
    """Yields the function that advances a bar. The bar is drawn on a terminal only."""

    def advance(steps: int) -> None:
        raise_if_stopped()
        _bars.advance(task, steps)

    task = _bars.add_task(unit, total=total)
    try:
        if console.is_terminal:
            _bars.start()
        yield advance
    finally:
        _bars.remove_task(task)
        if console.is_terminal and not _bars.tasks:
            _bars.stop()
