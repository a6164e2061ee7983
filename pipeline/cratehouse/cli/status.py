from collections.abc import Iterator
from datetime import timedelta
from pathlib import Path
from typing import Annotated

import msgspec
import typer

from cratehouse.builder.options import as_typed
from cratehouse.builder.summary import count_lines
from cratehouse.cli import options
from cratehouse.cli.arguments import TextFormat, parse_age
from cratehouse.cli.results import print_json
from cratehouse.common.errors import CratehouseError
from cratehouse.common.terminal import printable, time_and_age
from cratehouse.querying.health import require_recent_success
from cratehouse.querying.state import Status, status_of


def status(
    verify: Annotated[bool, typer.Option("--verify", help="Check the checksum of every file.")] = False,
    format: Annotated[TextFormat, typer.Option(help="`json` is one object.")] = TextFormat.table,
    max_age: Annotated[
        timedelta | None,
        typer.Option(
            metavar="DURATION",
            parser=parse_age,
            help="Exit 1 if the last build failed, or none succeeded in this time.",
        ),
    ] = None,
    data: options.Data = None,
) -> None:
    """Show the sources with their commit or content hash, the snapshot and its age, row counts and the last error.

    Example: `cratehouse status --data /srv/cratehouse`
    """
    state = status_of(data, verify)
    if format is TextFormat.json:
        print_json(msgspec.to_builtins(state))
    else:
        for label, value in _fields(state):
            print(f"{label:<12} {printable(value)}")
        if state.snapshot:
            print("Rows", *map(printable, count_lines(state.row_counts)), sep="\n")
        if state.verified:
            print(state.verified)
    if not state.snapshot:
        raise CratehouseError("There is no warehouse here yet. Run `cratehouse build`, or pass --data.")
    if state.damaged:
        raise CratehouseError(
            "The snapshot is damaged. Delete any file whose checksum is wrong, and run `cratehouse build` to repair it."
        )
    if max_age is not None:
        require_recent_success(state, max_age)


def _fields(state: Status) -> Iterator[tuple[str, str]]:
    yield "File" if Path(state.data).is_file() else "Data folder", state.data
    if state.built_at:
        yield "Snapshot", f"{state.snapshot}, format {state.format_version}, built {time_and_age(state.built_at)}"
    for each in [*state.sources, *state.other_inputs]:
        commit = each.commit and f"{each.kind} at {each.commit}"
        content = each.content_hash and f"content {each.content_hash}"
        yield each.role.capitalize(), f"{each.name} ({commit or ', '.join(filter(None, [each.kind, content]))})"
    yield from (("Option", option) for option in as_typed(state.options))
    yield from (("Earlier", name) for name in state.earlier_snapshots)
    yield from (("Clock", sentence) for sentence in [state.clock_trouble] if sentence)
    yield from (("Damaged", damage) for damage in state.damaged)
    yield from (("Out of date", " ".join(sentence.split())) for sentence in state.out_of_date)
    for refusal in state.refused_messages:
        since = time_and_age(refusal.since)
        yield "Not sent", f"A message to {refusal.address} has waited since {since}. {refusal.cause}"
    if outcome := state.last_build:
        yield "Last build", f"{'did not succeed' if outcome.error else 'succeeded'}, {time_and_age(outcome.time)}"
        if outcome.error:
            yield "Last error", " ".join(outcome.error.split())
