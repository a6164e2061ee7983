import traceback
from contextlib import suppress
from enum import StrEnum
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import duckdb
import typer

from cratehouse.cli import options
from cratehouse.common.database import interruptible
from cratehouse.common.errors import CratehouseError
from cratehouse.common.terminal import say
from cratehouse.connection import connect

if TYPE_CHECKING:
    from cratehouse.audit.findings import Audit


class AuditFormat(StrEnum):
    table = "table"
    json = "json"
    sarif = "sarif"


class Severity(StrEnum):
    none = "none"
    low = "low"
    medium = "medium"
    high = "high"
    critical = "critical"


class Denied(StrEnum):
    warnings = "warnings"
    unsound = "unsound"
    unmaintained = "unmaintained"
    yanked = "yanked"
    deleted = "deleted"
    checksum_mismatch = "checksum_mismatch"


def audit(
    paths: Annotated[
        list[Path] | None,
        typer.Argument(metavar="[PATH]...", help="A lockfile, or a folder to search. Default: ./Cargo.lock."),
    ] = None,
    format: Annotated[
        AuditFormat, typer.Option(help="`json` is one object, and `sarif` is SARIF 2.1.0.")
    ] = AuditFormat.table,
    ignore: Annotated[
        list[str] | None, typer.Option(metavar="ID", help="An advisory that must not fail the audit, by id or alias.")
    ] = None,
    severity: Annotated[
        Severity | None, typer.Option(help="Only vulnerabilities at or above it fail, and those without a score.")
    ] = None,
    deny: Annotated[list[Denied] | None, typer.Option(help="Also fail on this. `warnings` is all of them.")] = None,
    no_dev: Annotated[bool, typer.Option("--no-dev", help="Leave out what only dev-dependencies reach.")] = False,
    target: Annotated[
        str | None, typer.Option(metavar="TRIPLE", help="Leave out what concerns only other targets.")
    ] = None,
    data: options.Data = None,
) -> None:
    """Check projects for advisories, yanked and deleted releases and wrong checksums, with a fix for each. Offline.

    Exits 1 on a vulnerability, and 2 on any error.

    Example: `cratehouse audit Cargo.lock --no-dev --severity high`
    """
    from cratehouse.audit.policy import Policy
    from cratehouse.audit.printing import as_json, as_text
    from cratehouse.audit.sarif import as_sarif

    policy = Policy(severity or "none", deny or ())
    try:
        result = _audit(paths or [Path("Cargo.lock")], ignore or [], no_dev, target, data)
        text = as_sarif(result, policy) if format == "sarif" else (as_json if format == "json" else as_text)(result)
        # A reader that leaves early must not turn a finding into success.
        with suppress(BrokenPipeError):
            if not all(each.error for each in result.projects):
                print(text, flush=True)
    except Exception as error:
        # Exit code 1 means a vulnerability, so not even a fault of ours may end in it.
        expected = isinstance(error, CratehouseError | OSError | duckdb.Error)
        say(f"error: {error}" if expected else traceback.format_exc())
        raise typer.Exit(2) from None
    if errors := [each.error for each in result.projects if each.error]:
        say("\n".join(f"error: {error}" for error in errors))
        raise typer.Exit(2)
    raise typer.Exit(1 if any(map(policy.fails, result.open_findings())) else 0)


def _audit(paths: list[Path], ignored: list[str], no_dev: bool, target: str | None, data: Path | None) -> "Audit":
    from cratehouse.audit import run
    from cratehouse.ingest.projects.search import projects_at_all
    from cratehouse.parsing.ignores import ADVISORY_ID, Ignore
    from cratehouse.resolution.targets import find_platform

    for wrong in (each for each in ignored if not ADVISORY_ID.fullmatch(each)):
        raise CratehouseError(f"`{wrong}` is not the id of an advisory. Give --ignore once for each id.")
    ignores = [Ignore("--ignore", advisory=each) for each in ignored]
    filters = run.Filters(ignores, no_dev, None if target is None else find_platform(target))
    projects = projects_at_all(paths)
    with interruptible(connect(data)) as db:
        return run.audit(db, projects, filters)
