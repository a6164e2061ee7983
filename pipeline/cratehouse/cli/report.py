from pathlib import Path
from typing import Annotated

import typer

from cratehouse.cli import options
from cratehouse.common.terminal import log


def report(
    output: Annotated[Path, typer.Option("--output", "-o", metavar="FILE.html", help="Where to write the page.")],
    crate: Annotated[
        str | None, typer.Argument(metavar="CRATE", help="The crate to report on. Default: the whole registry.")
    ] = None,
    projects: Annotated[bool, typer.Option("--projects", help="Report on your own projects' findings.")] = False,
    data: options.Data = None,
) -> None:
    """Write one self-contained HTML page with charts, about the registry, one crate, or your projects.

    Example: `cratehouse report serde -o serde.html`
    """
    if crate and projects:
        raise typer.BadParameter("It covers all your projects, so name no crate.", param_hint="--projects")
    from cratehouse.reporting.page import write_report

    write_report(data, crate, output, projects=projects)
    log.info(f"Wrote {output}.")
