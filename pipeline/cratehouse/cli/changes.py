from datetime import datetime
from typing import Annotated, Literal

import typer

from cratehouse.cli import options
from cratehouse.cli.arguments import as_wrong_usage
from cratehouse.cli.results import print_json, spell_result
from cratehouse.common.durations import parse_since
from cratehouse.connection import connect
from cratehouse.querying.changes import HEADINGS, changes_since
from cratehouse.querying.provenance import ended_build, manifest_of
from cratehouse.querying.running import plain_errors, watched

ChangesFormat = Literal["table", "json", "markdown"]


def _parse_since(text: str) -> datetime:
    with as_wrong_usage():
        return parse_since(text)


def changes(
    since: Annotated[
        datetime | None,
        typer.Option(metavar="TIME|DURATION", parser=_parse_since, help="A time in UTC, or how long ago. Default: 1d."),
    ] = None,
    format: Annotated[ChangesFormat, typer.Option(help="`json` is one object, with every row.")] = "table",
    data: options.Data = None,
) -> None:
    """Show what happened since a time: releases, yanks, deletions, advisories, exposure and your projects' findings.

    Example: `cratehouse changes --since 7d --format markdown`
    """
    from cratehouse.common.templates import render

    since = since or _parse_since("1d")
    with plain_errors(), connect(data) as db, watched(db):
        manifest = manifest_of(db, data)
        found = changes_since(db, manifest, since)
        if (outcome := ended_build(data)) and outcome.error and outcome.has_ended:
            found.notes.append("The last build failed, so newer changes may be missing. See `cratehouse status`.")
        if format == "json":
            about = {"since": since, "snapshot": manifest.id, "sources_changed_at": found.sources_changed_at}
            lists = {name: rows.to_arrow_table().to_pylist() for name, rows in found.lists.items()}
            print_json(about | {"notes": found.notes} | lists)
        else:
            text = render(
                "cli/changes.jinja",
                since=since,
                built_at=manifest.created_at,
                changes=found,
                headings=HEADINGS,
                in_markdown=format == "markdown",
                spell_result=spell_result,
            )
            print(text)
