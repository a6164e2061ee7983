import os
from contextlib import nullcontext
from typing import Annotated, Any

import typer

from cratehouse.commands import options
from cratehouse.request import Request
from cratehouse.terminal import printable_lines


def build(
    sources: options.Sources = None,
    data: options.Data = None,
    direct: Annotated[bool, typer.Option("--direct", help="Run the same stages without Prefect.")] = False,
    strict: options.Strict = False,
    allow_shrink: options.AllowShrink = False,
    crates: options.Crates = None,
    advisories: options.Advisories = None,
    dump: options.Dump = None,
    models: options.Models = None,
    memory: options.Memory = None,
    dask: options.Dask = None,
) -> None:
    """Make the warehouse equal to the sources, as a Prefect flow run.

    Example: `cratehouse build index.tar.zst`
    """
    parameters: dict[str, Any] = {
        "sources": sources,
        "data": data,
        "crates": crates,
        "advisories": advisories,
        "dump": dump,
        "models": models,
        "memory": memory,
        "strict": strict,
        "allow_shrink": allow_shrink,
    }
    if direct and dask:
        raise typer.BadParameter("It runs on Prefect's task runner, so leave out --direct.", param_hint="--dask")
    request = Request.of(**parameters)
    if direct:
        from cratehouse.running import build_directly

        summary = build_directly(request)
    else:
        # The run's log goes to Prefect's server, and the terminal gets the same lines as with --direct.
        os.environ.setdefault("PREFECT_LOGGING_HANDLERS_CONSOLE_LEVEL", "CRITICAL")
        from cratehouse.orchestration import server

        with server.configured_or_own() as own:
            # Imported here, so that they load while the server starts.
            from cratehouse import flows, head_start

            with head_start.taken(request) if own and not dask else nullcontext():
                summary = flows.build(**parameters, dask=dask)
    print(printable_lines(str(summary)))
