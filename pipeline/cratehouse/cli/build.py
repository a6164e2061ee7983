"""The `build` command."""

import os
from dataclasses import asdict
from typing import Annotated

import typer

from cratehouse.builder.notifying import addresses
from cratehouse.builder.options import BuildOptions
from cratehouse.builder.summary import PartlyFailed, Summary
from cratehouse.cli.options import Notify, with_build_options
from cratehouse.common.terminal import printable_lines


@with_build_options
def build(
    options: BuildOptions,
    direct: Annotated[bool, typer.Option("--direct", help="Run the same tasks with no Prefect server.")] = False,
    notify: Notify = None,
) -> None:
    """Make the warehouse equal to the sources, as a Prefect flow run.

    Example: `cratehouse build index.tar.zst`
    """
    if direct and options.dask:
        raise typer.BadParameter("It runs on Prefect's task runner, so leave out --direct.", param_hint="--dask")
    addresses.use(notify)
    try:
        summary = _run(options.with_absolute_paths(), direct)
    except PartlyFailed as error:
        print(printable_lines(str(error.summary)))
        raise
    print(printable_lines(str(summary)))


def _run(options: BuildOptions, direct: bool) -> Summary:
    """Runs the build as a flow run, or without a Prefect server if `direct` is set."""
    from cratehouse.builder.build import recording_failure_to_start

    if direct:
        from cratehouse.flows import run_build

        return run_build(options)
    # The run's log goes to Prefect's server, and the terminal gets the same lines as with --direct.
    os.environ.setdefault("PREFECT_LOGGING_HANDLERS_CONSOLE_LEVEL", "CRITICAL")
    from cratehouse.orchestration import server

    with recording_failure_to_start(options.folder), server.configured_or_own() as own:
        # Imported here, so that it loads while the server starts.
        from cratehouse import flows

        if own:
            own.wait_until_started()
        summary: Summary = flows.build(**asdict(options))
    return summary
