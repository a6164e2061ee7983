"""Runs a build's batches as Prefect tasks on a Dask cluster that shares the data folder."""

import tempfile
from collections import deque
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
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

from cratehouse.common.errors import CratehouseError
from cratehouse.warehouse.layout import DataFolder

_CONNECT_SECONDS, _WORKER_SECONDS = 10, 60
_SAME_EVERYWHERE = ("cratehouse", "duckdb", "polars", "pyarrow")


def require_extra() -> None:
    if not find_spec("prefect_dask"):
        raise CratehouseError(
            "--dask needs the `dask` extra. In Cratehouse's source folder, run: pip install '.[dask]'"
        )


class Cluster:
    def __init__(self, address: str, data: DataFolder) -> None:
        require_extra()
        from prefect_dask import DaskTaskRunner

        self.address = address
        self.data = data
        self.runner = DaskTaskRunner(address=address, client_kwargs={"timeout": _CONNECT_SECONDS})

    @contextmanager
    def connected(self) -> Iterator[None]:
        run = FlowRunContext.get()
        assert run
        with ExitStack() as stack:
            # Without an address, each worker would start a temporary Prefect server of its own.
            stack.enter_context(temporary_settings({PREFECT_API_URL: str(run.client.api_url)}))
            stack.enter_context(self.runner)
            try:
                self.runner.client.wait_for_workers(1, timeout=_WORKER_SECONDS)
            except (OSError, ValueError) as error:
                raise CratehouseError(
                    f"Cannot use the Dask cluster at {self.address}: {error}. Check that its scheduler is running and "
                    "has a worker."
                ) from error
            self._check_workers()
            # A task is sent with the context that submits it, and a stage's context holds the whole build.
            self.flow_context = copy_context()
            yield

    def run_all(self, function: Callable[[Any], Any], items: list[Any]) -> Iterator[Any]:
        """A batch whose worker dies is run again on another, and writes the same files."""
        from distributed import KilledWorker

        name = getattr(function, "__name__", "batch")
        pending = deque(
            self.flow_context.run(
                self.runner.submit,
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

    def _check_workers(self) -> None:
        self.data.state.mkdir(parents=True, exist_ok=True)
        with tempfile.NamedTemporaryFile(dir=self.data.state, prefix="dask-") as marker:
            try:
                answers = self.runner.client.run(_look, Path(marker.name))
            except ImportError as error:
                raise CratehouseError(f"A Dask worker lacks Cratehouse: {error}. Install it there.") from error
            _, ours = _look(Path(marker.name))
        for worker, (sees_folder, versions) in answers.items():
            if not sees_folder:
                raise CratehouseError(
                    f"The Dask worker {worker} does not see {self.data.root}. Mount it there under the same path."
                )
            if versions != ours:
                raise CratehouseError(f"The Dask worker {worker} has {versions}. Install {ours} there.")


@task(cache_policy=NO_CACHE, persist_result=False)
def _batch(work: Callable[[], Any]) -> Any:
    return work()


def _look(marker: Path) -> tuple[bool, str]:
    return marker.exists(), ", ".join(f"{name} {metadata.version(name)}" for name in _SAME_EVERYWHERE)
