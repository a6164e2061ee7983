"""What a report consists of, before any query has run."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from matplotlib.figure import Figure

Columns = dict[str, list[Any]]
Chart = Callable[[Columns], Figure]

NO_TIMES = "The index gives no publish times. Build from an index that has `pubtime`, or add `--dump`."
NO_ADVISORIES = "No advisories are loaded. Build with `--advisories crates.io`."


@dataclass(frozen=True)
class Section:
    """Its texts are ours, never an input's, and mark code with backquotes."""

    title: str
    lead: str
    sql: str
    # What a result without rows means, or what would supply them.
    when_empty: str = ""
    # The input that the warehouse lacks. The query is then shown and not run.
    lacking: str | None = None
    chart: Chart | None = None
    most_rows: int = 15


@dataclass(frozen=True)
class Outline:
    title: str
    # One row, with a column for each figure at the top of the page.
    headline_sql: str
    sections: list[Section]


@dataclass(frozen=True)
class Inputs:
    """Which of the optional inputs the warehouse was built with."""

    has_times: bool
    has_advisories: bool

    @property
    def lacking_times(self) -> str | None:
        return None if self.has_times else NO_TIMES

    @property
    def lacking_advisories(self) -> str | None:
        return None if self.has_advisories else NO_ADVISORIES
