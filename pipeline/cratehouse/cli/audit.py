from datetime import timedelta
from enum import StrEnum
from typing import Annotated, Literal

import typer

from cratehouse.builder.options import DEFAULT_MIN_AGE
from cratehouse.cli import options
from cratehouse.cli.auditing import DEFAULT_MAX_AGE, Excluded, MaxAge, MinAge, Paths, exit_code_2_on_errors, finish
from cratehouse.common.database import interruptible
from cratehouse.common.errors import CratehouseError
from cratehouse.connection import connect

AuditFormat = Literal["table", "json", "sarif"]


Severity = Literal["none", "low", "medium", "high", "critical"]


# Typer takes no list of a `Literal`.
class Denied(StrEnum):
    warnings = "warnings"
    unsound = "unsound"
    unmaintained = "unmaintained"
    yanked = "yanked"
    deleted = "deleted"
    checksum_mismatch = "checksum_mismatch"
    suspect = "suspect"
    stale_lockfile = "stale_lockfile"
    unknown_release = "unknown_release"
    source_changed = "source_changed"
    unreadable_advisory = "unreadable_advisory"


def audit(
    paths: Paths = None,
    format: Annotated[AuditFormat, typer.Option(help="`json` is one object, and `sarif` is SARIF 2.1.0.")] = "table",
    ignore: Annotated[
        list[str] | None, typer.Option(metavar="ID", help="An advisory that must not fail the audit, by id or alias.")
    ] = None,
    severity: Annotated[
        Severity | None, typer.Option(help="Only vulnerabilities at or above it fail, and those without a score.")
    ] = None,
    deny: Annotated[
        list[Denied] | None,
        typer.Option(metavar="KIND", help=f"Also fail on one of {', '.join(Denied)}. `warnings` is all of them."),
    ] = None,
    no_dev: Annotated[bool, typer.Option("--no-dev", help="Leave out what only dev-dependencies reach.")] = False,
    target: Annotated[
        str | None, typer.Option(metavar="TRIPLE", help="Leave out what concerns only other targets.")
    ] = None,
    base: Annotated[
        str | None, typer.Option(metavar="GIT_REF", help="Fail only on what has come in since this branch or commit.")
    ] = None,
    min_age: MinAge = DEFAULT_MIN_AGE,
    max_age: MaxAge = DEFAULT_MAX_AGE,
    exclude: Excluded = None,
    data: options.Data = None,
) -> None:
    """Check projects for advisories, yanked and deleted releases and wrong checksums, with a fix for each. Offline.

    Exits 1 on a vulnerability, malware, tampering or what the project denies, and 2 on any error.

    Example: `cratehouse audit Cargo.lock --no-dev --severity high`
    """
    from cratehouse.audit import run
    from cratehouse.audit.model import Policy, as_json
    from cratehouse.audit.output.sarif import as_sarif
    from cratehouse.audit.output.table import as_text
    from cratehouse.audit.project import Choices, worst_first
    from cratehouse.ingest.projects.search import projects_at_all
    from cratehouse.parsing.audit_settings import ADVISORY_ID, Ignore
    from cratehouse.resolution import find_platform

    policy = Policy(severity or "none", deny or ())
    with exit_code_2_on_errors():
        for advisory in ignore or ():
            if not ADVISORY_ID.fullmatch(advisory):
                raise CratehouseError(f"`{advisory}` is not the id of an advisory. Give --ignore once for each id.")
        ignores = [Ignore("--ignore", advisory=advisory) for advisory in ignore or ()]
        choices = Choices(timedelta(days=min_age), ignores, no_dev, None if target is None else find_platform(target))
        projects = projects_at_all(paths or [], exclude or [])
        with interruptible(connect(data)) as db:
            result, audited = run.audit(db, projects, choices, data, max_age, base)
            if format == "sarif":
                text = as_sarif(result, [finding for finding in worst_first(audited) if not finding.ignored], policy)
            else:
                text = as_json(result) if format == "json" else as_text(result)
    fails = any(map(policy.fails, result.open_findings())) or any(unused.denied for unused in result.unused_ignores)
    finish(None if all(state.error for state in result.projects) else text, result.errors, fails)
