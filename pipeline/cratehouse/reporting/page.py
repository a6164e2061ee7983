"""Runs the queries of a report, and fills the page's template with their results."""

import re
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from datetime import datetime
from decimal import Decimal
from pathlib import Path
from typing import TYPE_CHECKING

import duckdb
from markupsafe import Markup

from cratehouse.common import shipped
from cratehouse.common.database import Connection, literal, records, scalar
from cratehouse.common.errors import CratehouseError
from cratehouse.common.parallel import Lender
from cratehouse.common.terminal import printable
from cratehouse.connection import connect
from cratehouse.querying.ages import ages_of
from cratehouse.querying.provenance import manifest_of
from cratehouse.reporting.html_files import HTML_TEMPLATES, page_written_to
from cratehouse.reporting.outline import ReportKind, Section, read_query, sections_of
from cratehouse.reporting.table_layout import TableLayout, layout_of
from cratehouse.warehouse.layout import NamedData

if TYPE_CHECKING:
    import pyarrow as pa

    from cratehouse.reporting.charts import Columns

_LONGEST_CELL = 400
# DuckDB plans a query on one core, and that is a good part of most sections' time.
_QUERIES_AT_ONCE = 2


@dataclass
class Answer:
    """A section of a report, with the result of its query."""

    section: Section
    # The sentence under the title.
    lead: str
    sql: str
    # The first `most_rows` values of each column, and the number of all rows.
    columns: "Columns" = field(default_factory=dict)
    row_count: int = 0
    # The names of the columns that hold numbers.
    numeric: list[str] = field(default_factory=list)
    svg: Markup | None = None
    # Why the query has no answer.
    refusal: str = ""

    @property
    def layout(self) -> TableLayout:
        return layout_of({name: list(map(_cell, values)) for name, values in self.columns.items()})


def write_report(data: NamedData, crate: str | None, output: Path, *, projects: bool = False) -> None:
    """Writes the HTML report on the user's projects, on one crate, or else on the whole registry."""
    with page_written_to(output) as write, connect(data) as db:
        if projects:
            if not scalar(db, "SELECT count(*) FROM projects"):
                raise CratehouseError("The warehouse has no projects. Run `cratehouse build --projects PATH|URL`.")
            remarks = ages_of(db, data).remarks + manifest_of(db, data).notes_on_unread_projects
            write(_render(db, "projects", remarks=remarks))
        elif crate is None:
            write(_render(db, "registry"))
        else:
            write(_render(db, "crate", scalar(db, f"FROM internal.named_crate({literal(crate)})")))


def _render(db: Connection, kind: ReportKind, crate: str | None = None, remarks: Sequence[str] = ()) -> str:
    """Returns the page's HTML. `remarks` are warnings for its top, such as that the advisories are old."""
    [has] = records(db, shipped.query("report/inputs"))
    answers = [Answer(section, *read_query(kind, section.query, crate)) for section in sections_of(kind)]
    _fill(db, [answer for answer in answers if not answer.section.needs or has[answer.section.needs]])
    _, headline_sql = read_query(kind, "headline", crate)
    return HTML_TEMPLATES.get_template("reporting/page.html").render(
        kind=kind,
        crate=crate,
        has=has,
        remarks=remarks,
        headline_sql=headline_sql,
        headline=records(db, headline_sql)[0],
        answers=answers,
        credits=db.execute(shipped.query("report/credits")).fetchall(),
        snapshot=scalar(db, "SELECT internal.snapshot_id()"),
    )


def _fill(db: Connection, answers: list[Answer]) -> None:
    """Runs the sections' queries in other threads, and meanwhile draws the charts of those that are done."""
    cursors = [db.cursor() for _ in range(_QUERIES_AT_ONCE)]
    idle, pool = Lender(cursors), ThreadPoolExecutor(len(cursors))

    def run(answer: Answer) -> "pa.Table | None":
        with idle.lent() as cursor:
            return _run(cursor, answer)

    try:
        results = pool.map(run, answers)
        # Importing Matplotlib takes half a second, in which the queries can run too.
        from cratehouse.reporting.charts import as_svg

        for answer, rows in zip(answers, results, strict=True):
            if answer.section.chart and rows:
                answer.svg = Markup(as_svg(answer.section, rows.to_pydict()))
    except BaseException:
        pool.shutdown(wait=False, cancel_futures=True)
        for cursor in cursors:
            cursor.interrupt()
        raise
    finally:
        pool.shutdown()


def _run(db: Connection, answer: Answer) -> "pa.Table | None":
    """Runs a section's query, stores its first rows in `answer`, and returns all of them."""
    section = answer.section
    try:
        result = db.sql(answer.sql).to_arrow_table()
    except duckdb.InvalidInputException as error:
        if not section.can_be_refused:
            raise
        answer.refusal = str(error).removeprefix("Invalid Input Error: ")
        return None
    shown = result.slice(0, section.most_rows).to_pydict()
    # A column without any value, such as times that the index lacks, is left out.
    answer.columns = {name: values for name, values in shown.items() if any(value is not None for value in values)}
    answer.numeric = [name for name, values in shown.items() if {*map(type, values)} & {int, float, Decimal}]
    answer.row_count = len(result)
    return result


def _cell(value: object) -> str:
    """Formats a value for a table. The only floats in a report are shares, so a float is shown as a percentage."""
    match value:
        case None:
            return ""
        case bool():
            return "yes" if value else "no"
        case int() | Decimal():
            return f"{value:,}"
        case float():
            return f"{value:.1%}"
        case datetime():
            return f"{value:%Y-%m-%d %H:%M}"
    text = printable(str(value))
    return text if len(text) <= _LONGEST_CELL else text[:_LONGEST_CELL] + "…"


def _command_lines(value: object) -> list[list[str]]:
    """Splits shell commands into lines, and each line into the parts between which a browser may wrap it.

    An option stays in one part with its value. Nothing is cut short, since half of a command may do something else.
    """
    lines = value if isinstance(value, list) else re.split(r" +(?=&& |# )", str(value or ""))
    return [re.findall(r"(?:-p |--precise )?\S+", printable(line)) for line in lines]


HTML_TEMPLATES.filters |= {"cell": _cell, "command_lines": _command_lines}
