"""The Prefect flow: one task for each stage of a build."""

# Prefect reads its settings when it is imported, so `orchestration`, which sets ours, is imported before it.
from cratehouse.orchestration import run_logs

# isort: split

from contextlib import nullcontext

from prefect import get_run_logger
from prefect.artifacts import create_table_artifact
from prefect.context import FlowRunContext

from cratehouse.builder.build import run_build
from cratehouse.builder.options import BuildOptions, with_each_option_as_a_parameter
from cratehouse.builder.summary import PartlyFailed, Summary
from cratehouse.common.terminal import printable_lines
from cratehouse.orchestration.cluster import Cluster
from cratehouse.orchestration.guarded_flow import guarded_flow
from cratehouse.orchestration.tasks import StagesAsTasks

__all__ = ["build"]


@guarded_flow("cratehouse-build")
@with_each_option_as_a_parameter
def build(options: BuildOptions) -> Summary:
    """Make the warehouse equal to its sources. The parameters are the options of `cratehouse build`."""
    with run_logs.forwarded():
        cluster = Cluster(options.dask, options.folder) if options.dask else None
        try:
            with cluster.connected() if cluster else nullcontext():
                summary = run_build(options, StagesAsTasks(), cluster.run_all if cluster else None)
        except PartlyFailed as error:
            if error.summary:
                _record(error.summary)
            raise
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
