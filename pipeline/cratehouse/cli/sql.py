import re
import sys
from collections.abc import Mapping
from functools import partial
from pathlib import Path
from typing import Annotated

import typer

from cratehouse.cli import options
from cratehouse.cli.results import Format, spell_result
from cratehouse.common.database import Connection
from cratehouse.common.errors import CratehouseError
from cratehouse.common.terminal import log
from cratehouse.connection import connect
from cratehouse.exporting.result_files import SUFFIXES, save_result
from cratehouse.models.sql_files import decode_sql, read_sql
from cratehouse.querying.ages import since_when_projects_are_known
from cratehouse.querying.read_only import checked_statements, lock_writing_settings
from cratehouse.querying.running import plain_errors, values_for, watched


def sql(
    query: Annotated[
        str | None,
        typer.Argument(metavar="QUERY", help="The query, or `-` to read standard input. Without one, a prompt."),
    ] = None,
    file: Annotated[
        Path | None, typer.Option("--file", "-f", metavar="FILE", help="Read the query from a file.")
    ] = None,
    format: Annotated[Format, typer.Option(help="`json` is an array of objects.")] = "table",
    output: Annotated[
        Path | None,
        typer.Option("--output", "-o", metavar="FILE", help=f"Save the last result. One of {', '.join(SUFFIXES)}."),
    ] = None,
    assignments: Annotated[
        list[str] | None, typer.Option("--param", metavar="NAME=VALUE", help="The value of `$NAME`. Repeatable.")
    ] = None,
    snapshot: Annotated[
        str | None, typer.Option(metavar="ID", help="An earlier snapshot, as `status` lists it.")
    ] = None,
    data: options.Data = None,
) -> None:
    """Run a read-only query, or open a prompt.

    Example: `cratehouse sql 'FROM dependents($name)' --param name=serde -o dependents.xlsx`
    """
    parameters = _parameters(assignments or [])
    interactive = query is None and file is None and not output and sys.stdin.isatty() and sys.stdout.isatty()
    if (query is None) == (file is None) and not interactive:
        raise typer.BadParameter("Give either a query or -f FILE.")
    if output and output.suffix.lower() not in SUFFIXES:
        raise typer.BadParameter(f"The name given to -o must end in one of {', '.join(SUFFIXES)}.")
    if output and format != "table" and output.suffix.lower() != f".{format}":
        raise typer.BadParameter(f"The name given to -o decides the format. Leave out --format {format}.")
    text = _text(query, file)
    with connect(data, snapshot=snapshot) as db:
        lock_writing_settings(db)
        run = partial(_run, db, parameters, format, output)
        if interactive:
            from cratehouse.cli.describe import print_description
            from cratehouse.querying.prompt import run_prompt

            run_prompt(db, run, partial(print_description, db, data))
        elif not run(text):
            raise typer.BadParameter("The query is empty.")


def _run(db: Connection, parameters: Mapping[str, str], format: Format, output: Path | None, text: str) -> int:
    """Runs the statements of `text`, prints or saves their results, and returns how many there were."""
    with plain_errors():
        statements = [(statement, values_for(statement, parameters)) for statement in checked_statements(db, text)]
        if re.search(r"(?i)\bever_locked\b", text):
            log.info(since_when_projects_are_known(db))
        gap = ""
        for number, (statement, values) in enumerate(statements, 1):
            with watched(db):
                result = db.sql(statement, params=values)
                saved_to = output if number == len(statements) else None
                if result is None or (result.columns == ["Success"] and statement.type.name != "SELECT"):
                    if saved_to:
                        raise CratehouseError("The last statement gives no rows to save. End with a query.")
                    continue
                if saved_to:
                    count = save_result(db, result, saved_to)
                    log.info(f"Wrote {count:,} {'row' if count == 1 else 'rows'} to {saved_to}.")
                    continue
                pieces = spell_result(result, format)
                # The query has ended once its first piece is there, so the bar is gone before any row is printed.
                first = next(pieces)
            sys.stdout.write(gap + first)
            sys.stdout.writelines(pieces)
            gap = "\n" if format == "table" else ""
    return len(statements)


def _parameters(assignments: list[str]) -> dict[str, str]:
    parameters: dict[str, str] = {}
    for assignment in assignments:
        name, equals, value = _as_typed(assignment).partition("=")
        if not name or not equals or name.lower() in parameters:
            raise typer.BadParameter(f"Write --param once for each name, as NAME=VALUE. Found {assignment!r}.")
        parameters[name.lower()] = value
    return parameters


def _as_typed(argument: str) -> str:
    """Decodes a command-line argument as UTF-8. In an ASCII locale, Python passes other bytes as surrogates."""
    try:
        return argument.encode(errors="surrogateescape").decode()
    except UnicodeError:
        raise typer.BadParameter(f"{argument!a} is not UTF-8.") from None


def _text(query: str | None, file: Path | None) -> str:
    if file:
        return read_sql(file)
    return decode_sql(sys.stdin.buffer.read(), "The query") if query == "-" else _as_typed(query or "")
