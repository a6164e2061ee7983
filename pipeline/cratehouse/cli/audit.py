import traceback
from contextlib import suppress
from enum import StrEnum
from pathlib import Path
from typing import Annotated

import duckdb
import typer

from cratehouse.audit.checks import audit_lockfile
from cratehouse.audit.lockfile import read_lockfile
from cratehouse.audit.printing import as_json, as_text
from cratehouse.cli import options
from cratehouse.common.errors import CratehouseError
from cratehouse.common.terminal import say
from cratehouse.connection import connect

_HERE = Path("Cargo.lock")


class AuditFormat(StrEnum):
    table = "table"
    json = "json"


def audit(
    lockfile: Annotated[Path, typer.Argument(metavar="[LOCKFILE]", help="The Cargo.lock to check.")] = _HERE,
    format: Annotated[AuditFormat, typer.Option(help="`json` is one object.")] = AuditFormat.table,
    data: options.Data = None,
) -> None:
    """Check a lockfile for advisories, yanked and deleted releases and wrong checksums, offline.

    Exits 1 on a vulnerability, and 2 on any error.

    Example: `cratehouse audit Cargo.lock`
    """
    try:
        packages = read_lockfile(lockfile)
        with connect(data) as db:
            result = audit_lockfile(db, packages)
        # A reader that leaves early must not turn a finding into success.
        with suppress(BrokenPipeError):
            print(as_json(result) if format == AuditFormat.json else as_text(result), flush=True)
    except Exception as error:
        # Exit code 1 means a vulnerability, so not even a fault of ours may end in it.
        expected = isinstance(error, CratehouseError | OSError | duckdb.Error)
        say(f"error: {error}" if expected else traceback.format_exc())
        raise typer.Exit(2) from None
    raise typer.Exit(1 if result.vulnerabilities else 0)
