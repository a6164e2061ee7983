"""The Prefect flow: one task for each stage of a build."""

from cratehouse import prefect_defaults as _prefect_defaults

_prefect_defaults.apply()

from collections.abc import Callable
from contextlib import nullcontext
from pathlib import Path
from typing import Any

from prefect import State, get_run_logger, task
from prefect.artifacts import create_table_artifact
from prefect.cache_policies import NO_CACHE
from prefect.context import FlowRunContext
from prefect.settings import get_current_settings

from cratehouse import head_start
from cratehouse.errors import TransientError
from cratehouse.orchestration import run_logs
from cratehouse.orchestration.cluster import Cluster
from cratehouse.orchestration.guarded_flow import guarded_flow
from cratehouse.request import Request
from cratehouse.running import building, run_stage
from cratehouse.stages import Stage
from cratehouse.summary import Summary
from cratehouse.terminal import log, printable_lines

__all__ = ["build"]

_RETRY_SECONDS = [2.0, 10.0, 30.0]


@guarded_flow("cratehouse-build")
def build(
    sources: list[str | Path] | None = None,
    data: str | Path | None = None,
    crates: list[str] | None = None,
    advisories: str | Path | None = None,
    dump: str | Path | None = None,
    models: str | Path | None = None,
    memory: str | None = None,
    strict: bool = False,
    allow_shrink: bool = False,
    dask: str | None = None,
) -> Summary:
    """Make the warehouse equal to its sources. The parameters are the options of `cratehouse build`."""
    with run_logs.forwarded():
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
        cluster = Cluster(dask, request.data) if dask else None
        early = head_start.current.get()
        with (
            nullcontext(early.build) if early else building(request, cluster.run_all if cluster else None) as run,
            cluster.connected() if cluster else nullcontext(),
        ):
            done: list[State[None]] = []
            for stage in run.stages():
                done = [_run_as_task(stage, early.finish if early else run_stage, after=done)]
            summary = run.summary()
    _record(summary)
    return summary


def _record(summary: Summary) -> None:
    get_run_logger().info(printable_lines(str(summary)))
    rows = [{"table": table, "rows": count} for table, count in summary.row_counts.items()]
    create_table_artifact(rows, key="cratehouse-row-counts", description=f"Rows in snapshot {summary.snapshot}")
    # The list of runs then shows what each one did, where Prefect would show a random name.
    name = f"{'published' if summary.published else 'unchanged'} {summary.snapshot}"
    if (context := FlowRunContext.get()) and context.flow_run:
        context.client.update_flow_run(context.flow_run.id, name=name)


def _run_as_task(stage: Stage, perform: Callable[[Stage], None], after: list[State[None]]) -> State[None]:
    users_delay: Any = get_current_settings().tasks.default_retry_delay_seconds

    @task(
        name=stage.__name__,
        task_run_name=stage.__name__,
        description=stage.__doc__,
        cache_policy=NO_CACHE,
        persist_result=False,
        retries=len(_RETRY_SECONDS),
        retry_delay_seconds=users_delay or _RETRY_SECONDS,
        retry_condition_fn=_is_transient,
    )
    def run() -> None:
        perform(stage)

    state: State[None] = run(wait_for=after, return_state=True)
    state.result()
    return state


def _is_transient(_task: Any, _run: Any, state: State[Any]) -> bool:
    if transient := isinstance(state.data, TransientError):
        log.warning(f"Trying again shortly. {state.data}")
    return transient
