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
    catalog: Annotated[bool, typer.Option("--catalog", help="Describe every table, view and macro.")] = False,
    data: options.Data = None,
) -> None:
    """Write one self-contained HTML page about the registry, one crate, your projects, or the warehouse's tables.

    Example: `cratehouse report serde -o serde.html`
    """
    if crate and projects:
        raise typer.BadParameter("It covers all your projects, so name no crate.", param_hint="--projects")
    if catalog and (crate or projects):
        raise typer.BadParameter("It is a page of its own, so name no crate and no --projects.", param_hint="--catalog")
    if catalog:
        from cratehouse.reporting.catalog import write_catalog

        write_catalog(data, output)
    else:
        from cratehouse.reporting.page import write_report

        write_report(data, crate, output, projects=projects)
    log.info(f"Wrote {output}.")
