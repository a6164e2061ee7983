import os
from typing import Annotated, Any

import typer

from cratehouse import credentials
from cratehouse.commands import options
from cratehouse.request import Request
from cratehouse.terminal import log, printable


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
) -> None:
    """Make the warehouse equal to the sources, as a Prefect flow run.

    Example: `cratehouse build index.tar.zst`
    """
    parameters: dict[str, Any] = {
        "sources": [credentials.hide(source) for source in sources or ()],
        "data": data,
        "crates": crates,
        "advisories": advisories and credentials.hide(advisories),
        "dump": dump and credentials.hide(dump),
        "models": models,
        "memory": memory,
        "strict": strict,
        "allow_shrink": allow_shrink,
    }
    if direct:
        from cratehouse.stages import build_directly

        summary = build_directly(Request.of(**parameters))
    else:
        log.info("Starting Prefect. --direct skips this.")
        # The run's log goes to Prefect's server. The terminal gets our own lines, and no traceback.
        os.environ.setdefault("PREFECT_LOGGING_HANDLERS_CONSOLE_LEVEL", "CRITICAL")
        from cratehouse import flows

        summary = flows.build(**parameters)
    print("\n".join(map(printable, str(summary).split("\n"))))
