"""Serves the build flow as a Prefect deployment on a schedule."""

import asyncio
import hashlib
import os
import re
import signal
import socket
from contextlib import AbstractContextManager
from dataclasses import asdict
from pathlib import Path
from typing import Any
from uuid import UUID

from croniter import croniter  # type: ignore[import-untyped]
from filelock import FileLock, Timeout
from prefect import Flow
from prefect.client.orchestration import get_client
from prefect.client.schemas.actions import GlobalConcurrencyLimitUpdate
from prefect.client.schemas.filters import FlowRunFilter
from prefect.client.schemas.objects import ConcurrencyLimitConfig, ConcurrencyLimitStrategy
from prefect.runner import Runner
from prefect.schedules import Cron
from prefect.settings import get_current_settings
from prefect.states import Crashed
from prefect.types.entrypoint import EntrypointType

from cratehouse.builder.options import OPTIONS, BuildOptions
from cratehouse.common import credentials
from cratehouse.common.errors import CratehouseError
from cratehouse.common.locations import SAMPLE
from cratehouse.common.signals import handled_by
from cratehouse.common.terminal import log
from cratehouse.orchestration import cluster, server
from cratehouse.warehouse.layout import DataFolder


def is_cron(expression: str) -> bool:
    """Tells whether the text is a cron expression that ever falls due. One for the 30th of February does not."""
    try:
        # Prefect checks only the syntax. It finds the times with its own copy of croniter.
        return bool(croniter(Cron(expression).cron).get_next())
    except ValueError:
        return False


def serve(flow: Flow[..., Any], options: BuildOptions, cron: str, port: int) -> None:
    """Runs the flow now and then at the times of `cron`, until Ctrl-C or SIGTERM.

    The paths in `options` must be absolute, because each run is a new process.
    """
    if options.dask:
        cluster.require_extra()
    data = options.folder
    given = {name: value for name, value in asdict(options).items() if value} | {"data": data.location}
    # Each run names its data folder, and so does not get the sample by default. The first one has to name it.
    first = given | {"sources": [SAMPLE]} if options.starts_with_the_sample else given
    with _service_lock(data), server.configured_or_own(port) as own:
        if own:
            own.wait_until_started()
        server.require_answer()
        runner = Runner(name="cratehouse", pause_on_shutdown=True)
        deployment = runner.add_flow(
            flow,
            name=_deployment_name(data),
            description=f"Keeps the warehouse in `{data.location}` current.",
            schedule=Cron(cron, timezone="UTC"),
            parameters={name: value for name, value in given.items() if not OPTIONS[name].once},
            concurrency_limit=ConcurrencyLimitConfig(limit=1, collision_strategy=ConcurrencyLimitStrategy.CANCEL_NEW),
            entrypoint_type=EntrypointType.MODULE_PATH,
        )
        assert isinstance(deployment, UUID)
        _start_afresh(deployment, first)
        log.info(f"Building {data.location} now, and then at '{cron}' (UTC). Ctrl-C stops.")
        settings = get_current_settings()
        print(f"Prefect's UI: {credentials.redact(settings.ui_url or settings.api.url or '')}", flush=True)
        asyncio.run(_run(runner, own))


async def _run(runner: Runner, own: server.OwnServer | None) -> None:
    """Executes the runs that fall due, until a signal stops the runner or our own server dies."""
    handlers: dict[signal.Signals, Any] = {
        # On SIGTERM the runner cancels its run and pauses the schedule. Ctrl-C would skip both.
        signal.SIGINT: lambda *_: signal.raise_signal(signal.SIGTERM),
        # The runner replaces this handler, and does not put it back.
        signal.SIGTERM: signal.getsignal(signal.SIGTERM),
    }
    with handled_by(handlers):
        running = asyncio.create_task(runner.start())
        while own and not running.done():
            own.require_running()
            await asyncio.wait([running], timeout=1)
        await running


def _start_afresh(deployment: UUID, parameters: dict[str, Any]) -> None:
    """Marks the deployment's unfinished runs as crashed, frees its concurrency slot, and creates the first run.

    A run cut off by a power failure would hold the one slot for ever, and every later run would be cancelled.
    """
    cut_off = FlowRunFilter.model_validate(
        {"deployment_id": {"any_": [deployment]}, "state": {"type": {"any_": ["PENDING", "RUNNING", "CANCELLING"]}}}
    )
    with get_client(sync_client=True) as client:
        for run in client.read_flow_runs(flow_run_filter=cut_off):
            client.set_flow_run_state(run.id, Crashed(message="The service was killed during this run."), force=True)
        if limit := client.read_deployment(deployment).global_concurrency_limit:
            client.update_global_concurrency_limit(limit.name, GlobalConcurrencyLimitUpdate(active_slots=0))
        client.create_flow_run_from_deployment(deployment, parameters=parameters)


def _service_lock(data: DataFolder) -> AbstractContextManager[object]:
    """Takes the lock that allows one `serve` for a data folder. Use the result in `with`, which releases it."""
    data.make_state()
    try:
        return FileLock(data.state / "serve.lock").acquire(timeout=0)
    except Timeout:
        raise CratehouseError(f"Another `cratehouse serve` is running for {data.location}. Stop it first.") from None


def _deployment_name(data: DataFolder) -> str:
    """Returns a name that is unique to this data folder on this machine, since machines may share a server."""
    place = hashlib.sha256(os.fsencode(f"{socket.gethostname()}:{data.root}")).hexdigest()[:8]
    return "-".join([*re.findall(r"\w+", Path(data.location).name), place])
