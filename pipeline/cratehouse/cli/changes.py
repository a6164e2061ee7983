import re
from collections.abc import Iterator
from contextlib import suppress
from datetime import UTC, datetime
from enum import StrEnum
from typing import Annotated, Any

import msgspec
import typer
from duckdb import DuckDBPyRelation

from cratehouse.cli import options
from cratehouse.cli.arguments import parse_time
from cratehouse.cli.results import Format, print_json, spell_result
from cratehouse.common.durations import parse_duration
from cratehouse.common.errors import CratehouseError
from cratehouse.common.terminal import printable, time_and_age
from cratehouse.connection import connect
from cratehouse.querying.changes import HEADINGS, Changes, changes_since
from cratehouse.querying.provenance import manifest_of
from cratehouse.querying.running import watched
from cratehouse.warehouse.last_build import last_outcome
from cratehouse.warehouse.layout import DataFolder

_MOST_LISTED = 25


class ChangesFormat(StrEnum):
    table = "table"
    json = "json"
    markdown = "markdown"


def _parse_since(text: str) -> datetime:
    with suppress(CratehouseError, OverflowError):
        return datetime.now(UTC).replace(tzinfo=None, microsecond=0) - parse_duration(text)
    with suppress(typer.BadParameter):
        return parse_time(text)
    raise typer.BadParameter(f"{text!r} is no time and no duration. Write it like 2025-01-31T12:00, 12h or 7d.")


def changes(
    since: Annotated[
        datetime | None,
        typer.Option(metavar="TIME|DURATION", parser=_parse_since, help="A time in UTC, or how long ago. Default: 1d."),
    ] = None,
    format: Annotated[ChangesFormat, typer.Option(help="`json` is one object, with every row.")] = ChangesFormat.table,
    data: options.Data = None,
) -> None:
    """Show what happened since a time: releases, yanks, deletions, advisories, exposure and your projects' findings.

    Example: `cratehouse changes --since 7d --format markdown`
    """
    since = since or _parse_since("1d")
    with connect(data) as db, watched(db):
        manifest = manifest_of(db, data)
        found = changes_since(db, manifest, since)
        if (outcome := last_outcome(DataFolder.at(data))) and outcome.error and outcome.has_ended:
            found.notes.append("The last build failed, so newer changes may be missing. See `cratehouse status`.")
        if format is ChangesFormat.json:
            about = {"since": since, "snapshot": manifest.id, "sources_changed_at": found.sources_changed_at}
            lists = {name: _objects(rows) for name, rows in found.lists.items()}
            print_json(msgspec.to_builtins(about | {"notes": found.notes} | lists))
        else:
            title = f"Changes since {since} UTC, up to the snapshot of {time_and_age(manifest.created_at)}"
            print(*_paragraphs(title, found, format is ChangesFormat.markdown), sep="\n\n")


def _objects(rows: DuckDBPyRelation) -> list[dict[str, Any]]:
    return [dict(zip(rows.columns, row, strict=True)) for row in rows.fetchall()]


def _paragraphs(title: str, found: Changes, is_markdown: bool) -> Iterator[str]:
    yield f"# {title}" if is_markdown else title
    yield from (f"> {_in_markdown(note)}" if is_markdown else f"Note: {printable(note)}" for note in found.notes)
    counts = {name: rows.aggregate("count(*)").fetchall()[0][0] for name, rows in found.lists.items()}
    for name, count in counts.items():
        if count:
            heading, rows = f"{HEADINGS[name]}: {count:,}", found.lists[name].limit(_MOST_LISTED)
            if is_markdown:
                yield f"## {heading}\n\n{_markdown_table(rows)}"
            else:
                yield f"{heading}\n{''.join(spell_result(rows, Format.table)).rstrip()}"
        if count > _MOST_LISTED:
            yield f"And {count - _MOST_LISTED:,} more, which `--format json` gives."
    if not any(counts.values()):
        yield "No change was recorded."


def _markdown_table(rows: DuckDBPyRelation) -> str:
    cells = ([_in_markdown("" if cell is None else str(cell)) for cell in row] for row in rows.fetchall())
    return "\n".join(f"| {' | '.join(row)} |" for row in (rows.columns, ["---"] * len(rows.columns), *cells))


def _in_markdown(text: str) -> str:
    """The space of no width keeps a name from being a mention where the text is posted."""
    return re.sub(r"[\\`*_\[\]<>|&~$]", r"\\\g<0>", printable(text)).replace("@", "@\u200b")
