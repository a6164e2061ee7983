"""Runs an outline's queries and fills the template."""

import re
from dataclasses import dataclass, field
from datetime import datetime
from pathlib import Path
from textwrap import dedent

import duckdb
from jinja2 import Environment, PackageLoader, StrictUndefined
from markupsafe import Markup, escape

from cratehouse.common.advisory_pages import page_of
from cratehouse.common.database import Connection, literal, scalar
from cratehouse.common.errors import CratehouseError
from cratehouse.common.files import replacing
from cratehouse.common.terminal import printable, printable_lines
from cratehouse.connection import connect
from cratehouse.querying.ages import ages_of
from cratehouse.reporting.charts import as_svg
from cratehouse.reporting.crate import crate_outline
from cratehouse.reporting.outline import Inputs, Outline, Section
from cratehouse.reporting.projects import projects_outline
from cratehouse.reporting.registry import registry_outline
from cratehouse.warehouse.stale_inputs import notes_on_unread_projects

_LONGEST_CELL = 400

_AUTHORS = {
    "rustsec": "the RustSec Advisory Database, by its contributors",
    "github": "the GitHub Advisory Database",
    "malicious-packages": "the OpenSSF's reports of malicious packages",
}


@dataclass
class Answer:
    section: Section
    header: list[str] = field(default_factory=list)
    numeric: list[bool] = field(default_factory=list)
    rows: list[tuple[object, ...]] = field(default_factory=list)
    row_count: int = 0
    svg: Markup | None = None


def write_report(data: Path | None, crate: str | None, output: Path, *, projects: bool = False) -> None:
    if output.is_dir() or not output.parent.is_dir():
        raise CratehouseError(f"Cannot write {output}. Give -o the name of a file in a folder that exists.")
    with connect(data) as db:
        try:
            html = _render(db, _outline(db, crate, projects), _remarks(db, data) if projects else [])
        except duckdb.Error as error:
            raise CratehouseError(str(error).removeprefix("Invalid Input Error: ")) from error
    with replacing(output) as draft:
        draft.write_text(html, encoding="utf-8")


def _outline(db: Connection, crate: str | None, projects: bool) -> Outline:
    inputs = Inputs(
        has_times=scalar(db, "SELECT count(last_published_at) > 0 FROM crates"),
        has_advisories=scalar(db, "SELECT count(*) > 0 FROM advisories"),
    )
    if projects:
        if not scalar(db, "SELECT count(*) FROM projects"):
            raise CratehouseError("The warehouse has no projects. Run `cratehouse build --projects PATH|URL`.")
        return projects_outline(inputs)
    if crate is None:
        return registry_outline(inputs)
    return crate_outline(scalar(db, f"FROM internal.named_crate({literal(crate)})"), inputs)


def _remarks(db: Connection, data: Path | None) -> list[str]:
    """Why a project may have findings that the page lacks."""
    return ages_of(db, data).remarks + notes_on_unread_projects(db)


def _credits(db: Connection) -> list[str]:
    query = "SELECT database, string_agg(DISTINCT license, ', ' ORDER BY license) FROM advisories GROUP BY 1 ORDER BY 1"
    return [
        _AUTHORS.get(database, database) + (f" ({licenses})" if licenses else "")
        for database, licenses in db.execute(query).fetchall()
    ]


def _render(db: Connection, outline: Outline, remarks: list[str]) -> str:
    templates = Environment(
        loader=PackageLoader("cratehouse.reporting", ""),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    templates.filters |= {"cell": _cell, "prose": _prose, "commands": _commands, "advisory": _advisory, "sql": _sql}
    return templates.get_template("page.html").render(
        outline=outline,
        remarks=remarks,
        credits=_credits(db),
        headline=db.sql(outline.headline_sql).to_arrow_table().to_pylist()[0],
        answers=[_answer(db, section) for section in outline.sections],
        snapshot=scalar(db, "SELECT internal.snapshot_id()"),
    )


def _answer(db: Connection, section: Section) -> Answer:
    if section.lacking:
        return Answer(section)
    result = db.sql(section.sql).to_arrow_table()
    if not len(result):
        return Answer(section)
    shown = result.slice(0, section.most_rows).to_pydict()
    # A column without any value, such as times that the index lacks, is left out.
    shown = {name: values for name, values in shown.items() if any(value is not None for value in values)}
    return Answer(
        section,
        header=list(shown),
        numeric=[any(type(value) in (int, float) for value in values) for values in shown.values()],
        rows=list(zip(*shown.values(), strict=True)),
        row_count=len(result),
        svg=Markup(as_svg(section.chart, result.to_pydict(), section.title)) if section.chart else None,
    )


def _cell(value: object) -> str:
    match value:
        case None:
            return ""
        case bool():
            return "yes" if value else "no"
        case int():
            return f"{value:,}"
        case float():
            return f"{value:.1%}"
        case datetime():
            return f"{value:%Y-%m-%d %H:%M}"
    text = printable(str(value))
    return text if len(text) <= _LONGEST_CELL else text[:_LONGEST_CELL] + "…"


def _commands(value: object) -> Markup:
    """One command to a line. A line may break between words, but not inside an option or before its value."""
    lines = value if isinstance(value, list) else re.split(r" +(?=&& |# )", _cell(value))
    words = (re.findall(r"(?:-p |--precise )?\S+", _cell(line)) for line in lines)
    spans = (Markup(" ").join(Markup("<span>{}</span>").format(word) for word in some) for some in words)
    return Markup("").join(Markup("<div>{}</div>").format(line) for line in spans)


def _advisory(text: str) -> Markup:
    """`text` is an advisory's id, and may go on with its title."""
    name, colon, title = text.partition(":")
    page = page_of(name)
    return Markup('<a href="{}" rel="noreferrer">{}</a>{}{}').format(page, name, colon, title) if page else escape(text)


def _prose(text: str) -> Markup:
    return Markup(re.sub("`(.*?)`", r"<code>\1</code>", str(escape(text))))


def _sql(text: str) -> str:
    return printable_lines(dedent(text).strip()) + ";"
