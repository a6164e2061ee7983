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
from cratehouse.common.database import records
from cratehouse.common.terminal import printable_lines
from cratehouse.connection import connect
from cratehouse.orchestration.cluster import Cluster
from cratehouse.orchestration.guarded_flow import guarded_flow
from cratehouse.orchestration.tasks import StagesAsTasks

__all__ = ["build"]

_FINDINGS = """
    SELECT project, crate, version, kind, advisory, severity, scope, ignored, fix.summary AS fix
    FROM project_findings
    ORDER BY ignored, kind <> 'vulnerability', score DESC NULLS LAST, project, crate, version, advisory
    LIMIT 1000"""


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
                _record(error.summary, options)
            raise
    _record(summary, options)
    return summary


def _record(summary: Summary, options: BuildOptions) -> None:
    get_run_logger().info(printable_lines(str(summary)))
    rows = [{"table": table, "rows": count} for table, count in summary.row_counts.items()]
    create_table_artifact(rows, key="cratehouse-row-counts", description=f"Rows in snapshot {summary.snapshot}")
    if summary.projects:
        with connect(options.folder.root, snapshot=summary.snapshot) as db:
            findings = records(db, _FINDINGS)
        description = f"The worst {len(findings):,} of {summary.row_counts['project_findings']:,} open findings"
        create_table_artifact(findings, key="cratehouse-findings", description=description)
    # The list of runs then shows what each one did, where Prefect would show a random name.
    name = f"{'published' if summary.published else 'unchanged'} {summary.snapshot}"
    if (context := FlowRunContext.get()) and context.flow_run:
        context.client.update_flow_run(context.flow_run.id, name=name)
