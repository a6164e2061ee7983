"""The `serve` command."""

from typing import Annotated

import typer

from cratehouse.builder.notifying import addresses
from cratehouse.builder.options import BuildOptions
from cratehouse.cli.options import Notify, with_build_options


@with_build_options
def serve(
    options: BuildOptions,
    cron: Annotated[str, typer.Option("--cron", metavar="EXPR", help="When to build, in UTC.")] = "0 * * * *",
    port: Annotated[
        int,
        typer.Option(
            "--port", metavar="N", min=0, max=65535, help="The port of the UI, unless a Prefect server is configured."
        ),
    ] = 4200,
    notify: Notify = None,
) -> None:
    """Run `build` now and then on a schedule, with Prefect's UI. Ctrl-C or SIGTERM stops it.

    Example: `cratehouse serve crates.io --cron '30 */6 * * *'`
    """
    addresses.use(notify)
    from cratehouse import flows
    from cratehouse.orchestration import schedule

    if not schedule.is_cron(cron):
        raise typer.BadParameter(f"{cron!r} names no time. Write it like '0 * * * *'.", param_hint="--cron")
    schedule.serve(flows.build, options.with_absolute_paths(), cron, port)
