from pathlib import Path
from tempfile import TemporaryDirectory
from typing import TYPE_CHECKING, Annotated

import duckdb
import typer

from cratehouse.cli import options
from cratehouse.cli.results import spell_result
from cratehouse.common.database import Connection, interruptible, qualified, quoted, scalar
from cratehouse.common.errors import CratehouseError
from cratehouse.common.terminal import printable, printable_lines
from cratehouse.connection import connect
from cratehouse.querying.provenance import manifest_of, snapshot_folder
from cratehouse.querying.running import plain_errors
from cratehouse.warehouse.exported import is_exported_file
from cratehouse.warehouse.layout import DataFolder

if TYPE_CHECKING:
    from cratehouse.models.incremental import Increment
    from cratehouse.models.runner import Runner

_SHOWN_ROWS = 10


def preview(
    paths: Annotated[
        list[Path] | None,
        typer.Argument(metavar="PATH", help="SQL files or folders. Default: the `--models` of the last build."),
    ] = None,
    select: Annotated[
        list[str] | None, typer.Option(metavar="NAME", help="Only this model or test, and what it needs. Repeatable.")
    ] = None,
    data: options.Data = None,
) -> None:
    """Build and test models on the published snapshot, show their first rows, and publish nothing.

    Example: `cratehouse preview models --select team_exposure`
    """
    from cratehouse.models.preview import try_models

    with plain_errors(), TemporaryDirectory(prefix="cratehouse-preview-") as folder, interruptible(connect(data)) as db:
        manifest = manifest_of(db, data)
        if not paths and "models" not in manifest.settings:
            raise typer.BadParameter("The last build had no --models, so name a file or a folder.", param_hint="PATH")
        snapshot = None if is_exported_file(data) else snapshot_folder(db)
        paths = paths or [DataFolder.at(data).root / manifest.settings["models"]]
        runner = try_models(db, manifest, snapshot, Path(folder), paths, select or [])
        _print_rows(db, runner)
        _print_tests(runner)
    models, errors = runner.models, runner.errors
    if failed := [f"{model.path}: {errors[name]}" for name, model in models.items() if name in errors]:
        raise CratehouseError("\n".join([f"{len(failed)} of {len(models)} models and tests failed.", *failed]))


def _print_rows(db: Connection, runner: "Runner") -> None:
    """Prints the first rows of each model, even if it failed a test. A view first runs here, so it can still err.

    Of an incremental model it prints only rows that a build would add or change.
    """
    for name, entry in runner.entries.items():
        if name in runner.models:
            print(printable(f"{name}  [{entry.kind}]"))
            try:
                rows = qualified(name)
                if increment := runner.increments.get(name):
                    print(_effect(db, name, increment))
                    rows = f"{increment.changes} ORDER BY {', '.join(map(quoted, entry.key))}"
                if "macro" not in entry.kind:
                    print(*spell_result(db.sql(f"FROM {rows} LIMIT {_SHOWN_ROWS}"), "table"), sep="")
            except duckdb.InterruptException:
                raise
            except duckdb.Error as error:
                runner.errors.setdefault(name, str(error))


def _effect(db: Connection, name: str, increment: "Increment") -> str:
    """Returns a sentence with the numbers of rows that a build would add to an incremental model, change and keep."""
    total, written, changed = (
        scalar(db, f"SELECT count(*) FROM {rows}") for rows in (qualified(name), increment.changes, increment.replaced)
    )
    added = f"{written - changed:,} {'row' if written - changed == 1 else 'rows'}"
    return f"A build would add {added}, change {changed:,} and keep {total - written:,}."


def _print_tests(runner: "Runner") -> None:
    for test, model, level, failing_rows in runner.results:
        outcome = "not run" if failing_rows is None else "passed" if not failing_rows else "FAILED"
        outcome = "warning" if failing_rows and level == "warn" else outcome
        print(printable(f"{outcome:<8} {model or ''}  {test}"))
    for warning in runner.warnings:
        print(printable_lines(warning))
