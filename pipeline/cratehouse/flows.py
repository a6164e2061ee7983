"""The Prefect flow: one task for each stage of a build."""

from cratehouse import prefect_defaults as _prefect_defaults

_prefect_defaults.apply()

from pathlib import Path

from prefect import flow, get_run_logger, task
from prefect.artifacts import create_table_artifact
from prefect.cache_policies import NO_CACHE

from cratehouse.request import Request
from cratehouse.stages import Stage, building, run_stage
from cratehouse.summary import Summary

__all__ = ["build"]


@flow(name="cratehouse-build", persist_result=False)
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
) -> Summary:
    """Make the warehouse equal to its sources. The parameters are the options of `cratehouse build`."""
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
    with building(request) as run:
        for stage in run.stages():
            _run_as_task(stage)
        summary = run.summary()
    get_run_logger().info(str(summary))
    rows = [{"table": table, "rows": count} for table, count in summary.row_counts.items()]
    create_table_artifact(rows, key="cratehouse-row-counts", description=f"Rows in snapshot {summary.snapshot}")
    return summary


def _run_as_task(stage: Stage) -> None:
    @task(name=stage.__name__, task_run_name=stage.__name__, description=stage.__doc__, cache_policy=NO_CACHE)
    def run() -> None:
        get_run_logger().info(run_stage(stage))

    run()
