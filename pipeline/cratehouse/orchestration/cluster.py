"""Runs a build's batches as Prefect tasks on a Dask cluster that shares the data folder."""

from collections import deque
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import copy_context
from functools import partial
from importlib import metadata
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from prefect import task
from prefect.cache_policies import NO_CACHE
from prefect.context import FlowRunContext
from prefect.settings import PREFECT_API_URL, temporary_settings

from cratehouse.builder.run import Run
from cratehouse.common.errors import CratehouseError

CONNECT_SECONDS, _WORKER_SECONDS = 10, 60
_SAME_EVERYWHERE = ("cratehouse", "duckdb", "polars", "pyarrow")


def require_extra() -> None:
    if not find_spec("prefect_dask"):
        raise CratehouseError(
            "--dask needs the `dask` extra. In Cratehouse's source folder, run: pip install '.[dask]'"
        )


@contextmanager
def on_cluster(run: Run) -> Iterator[None]:
    """Has the build's batches run on the cluster that `--dask` names, if it names one, for the length of the block."""
    if not (address := run.options.dask):
        yield
        return
    require_extra()
    from prefect_dask import DaskTaskRunner

    flow_run = FlowRunContext.get()
    assert flow_run
    # Without an address, each worker would start a temporary Prefect server of its own.
    with (
        temporary_settings({PREFECT_API_URL: str(flow_run.client.api_url)}),
        DaskTaskRunner(address=address, client_kwargs={"timeout": CONNECT_SECONDS}) as runner,
    ):
        try:
            runner.client.wait_for_workers(1, timeout=_WORKER_SECONDS)
        except (OSError, ValueError) as error:
            raise CratehouseError(
                f"Cannot use the Dask cluster at {address}: {error}. Check that its scheduler is running and has a "
                "worker."
            ) from error
        _check_workers(runner.client, run)
        # A task is sent with the context that submits it, and the context of a running task holds the whole build.
        run.run_all = partial(_run_all, partial(copy_context().run, runner.submit))
        yield


def _run_all(submit: Callable[..., Any], function: Callable[[Any], Any], items: list[Any]) -> Iterator[Any]:
    """Runs a task for each item, and yields the results in order. If a worker dies, another repeats its batch."""
    from distributed import KilledWorker

    name = function.__name__
    pending = deque(
        submit(
            _batch.with_options(name=name, task_run_name=f"{name} {number}/{len(items)}"),
            {"work": partial(function, item)},
        )
        for number, item in enumerate(items, 1)
    )
    try:
        while pending:
            result = pending[0].result()
            # Dask recomputes a lost result for as long as it is held, which would rewrite files already in use.
            pending.popleft().wrapped_future.release()
            yield result
    except Exception as error:
        # A running batch cannot be stopped, and must not write into the next build's folder.
        for future in pending:
            future.wait()
        if isinstance(error, KilledWorker):
            raise CratehouseError(
                f"A batch of {name} ended every Dask worker that ran it. Give the workers more memory."
            ) from error
        raise
    finally:
        for future in pending:
            future.wrapped_future.cancel()


def _check_workers(client: Any, run: Run) -> None:
    """Raises an error unless each Dask worker has the same library versions as we do, and sees the build's folder."""
    try:
        answers = client.run(_look, run.staging.work)
    except ImportError as error:
        raise CratehouseError(f"A Dask worker lacks Cratehouse: {error}. Install it there.") from error
    _, ours = _look(run.staging.work)
    for worker, (sees_folder, versions) in answers.items():
        if not sees_folder:
            raise CratehouseError(
                f"The Dask worker {worker} does not see {run.data.root}. Mount it there under the same path."
            )
        if versions != ours:
            raise CratehouseError(f"The Dask worker {worker} has {versions}. Install {ours} there.")


@task(cache_policy=NO_CACHE, persist_result=False)
def _batch(work: Callable[[], Any]) -> Any:
    return work()


def _look(marker: Path) -> tuple[bool, str]:
    return marker.exists(), ", ".join(f"{name} {metadata.version(name)}" for name in _SAME_EVERYWHERE)
