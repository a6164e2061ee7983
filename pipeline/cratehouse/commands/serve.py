from typing import Annotated

import typer

from cratehouse.commands import options
from cratehouse.request import Request


def serve(
    sources: options.Sources = None,
    data: options.Data = None,
    cron: Annotated[str, typer.Option("--cron", metavar="EXPR", help="When to build, in UTC.")] = "0 * * * *",
    port: Annotated[
        int,
        typer.Option(
            "--port", metavar="N", min=0, max=65535, help="The port of the UI, unless a Prefect server is configured."
        ),
    ] = 4200,
    strict: options.Strict = False,
    allow_shrink: options.AllowShrink = False,
    crates: options.Crates = None,
    advisories: options.Advisories = None,
    dump: options.Dump = None,
    models: options.Models = None,
    memory: options.Memory = None,
    dask: options.Dask = None,
) -> None:
    """Run `build` now and then on a schedule, with Prefect's UI. Ctrl-C or SIGTERM stops it.

    Example: `cratehouse serve crates.io --cron '30 */6 * * *'`
    """
    from cratehouse.orchestration import schedule

    if not schedule.is_cron(cron):
        raise typer.BadParameter(f"{cron!r} names no time. Write it like '0 * * * *'.", param_hint="--cron")
    request = Request.of(
        sources,
        data,
        crates=crates,
        advisories=advisories,
        dump=dump,
        models=models,
        memory=memory,
        strict=strict,
        allow_shrink=allow_shrink,
    )
    schedule.serve(request, dask, cron, port)
