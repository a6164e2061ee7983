import os
from dataclasses import asdict
from typing import Annotated

import typer

from cratehouse.builder.options import BuildOptions
from cratehouse.cli.options import with_build_options
from cratehouse.common.terminal import printable_lines


@with_build_options
def build(
    options: BuildOptions,
    direct: Annotated[bool, typer.Option("--direct", help="Run the same stages without Prefect.")] = False,
) -> None:
    """Make the warehouse equal to the sources, as a Prefect flow run.

    Example: `cratehouse build index.tar.zst`
    """
    if direct and options.dask:
        raise typer.BadParameter("It runs on Prefect's task runner, so leave out --direct.", param_hint="--dask")
    options = options.with_absolute_paths()
    if direct:
        from cratehouse.builder.build import run_build

        summary = run_build(options)
    else:
        # The run's log goes to Prefect's server, and the terminal gets the same lines as with --direct.
        os.environ.setdefault("PREFECT_LOGGING_HANDLERS_CONSOLE_LEVEL", "CRITICAL")
        from cratehouse.orchestration import server

        with server.configured_or_own():
            # Imported here, so that it loads while the server starts.
            from cratehouse import flows

            summary = flows.build(**asdict(options))
    print(printable_lines(str(summary)))
