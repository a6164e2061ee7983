"""Reads the sections of a report from `outlines.toml`, and their queries from `sql/queries/report/`."""

from pathlib import Path
from typing import Any, Literal

import msgspec

from cratehouse.common import shipped
from cratehouse.common.database import literal
from cratehouse.common.syntax import leading_comments

ReportKind = Literal["registry", "crate", "projects"]


class Section(msgspec.Struct, forbid_unknown_fields=True):
    """One section of a report: its title, its query and its chart.

    Its texts ship with Cratehouse and never come from the data. Backquotes in them mark code.
    """

    title: str
    # The name of its SQL file.
    query: str
    # If the warehouse has no publish times, or no advisories, the query is shown and not run.
    needs: Literal["times", "advisories"] | None = None
    # Its macro may refuse to answer, as for a release that does not resolve. The section then gives the reason.
    can_be_refused: bool = False
    # A sentence for a section that is still shown without publish times.
    without_times: str = ""
    # What a result without rows means, or what would supply them.
    when_empty: str = ""
    # The function of `charts` that draws the rows, and its other arguments.
    chart: str = ""
    chart_columns: dict[str, Any] = {}
    most_rows: int = 15
    # The rows after these are folded away until the reader asks for them.
    rows_in_view: int = 30


def sections_of(kind: ReportKind) -> list[Section]:
    outlines = Path(__file__).with_name("outlines.toml").read_bytes()
    return msgspec.toml.decode(outlines, type=dict[ReportKind, list[Section]])[kind]


def read_query(kind: ReportKind, name: str, crate: str | None) -> tuple[str, str]:
    """Returns the comment that opens a report's SQL file, and the query below it.

    The crate's name is written into the query in place of `$crate`, so that a reader can copy the query and run it.
    """
    text = shipped.query(f"report/{kind}/{name}")
    comment = leading_comments(text)
    return " ".join(comment.replace("-- ", "").split()), text.removeprefix(comment).strip().replace(
        "$crate", literal(crate)
    )
