"""The Prefect flow: one task for each stage of a build."""

# Prefect reads its settings when it is imported, so `orchestration`, which sets ours, is imported before it.
from cratehouse.orchestration import FLOW_NAME, run_logs

# isort: split

from contextlib import nullcontext

from cratehouse.builder.build import recording_failure_to_start, run_build
from cratehouse.builder.options import BuildOptions, with_each_option_as_a_parameter
from cratehouse.builder.summary import Summary
from cratehouse.orchestration.cluster import Cluster
from cratehouse.orchestration.guarded_flow import guarded_flow
from cratehouse.orchestration.outcome import record_failure, record_summary
from cratehouse.orchestration.tasks import StagesAsTasks

__all__ = ["build"]


@guarded_flow(FLOW_NAME)
@with_each_option_as_a_parameter
def build(options: BuildOptions) -> Summary:
    """Make the warehouse equal to its sources. The parameters are the options of `cratehouse build`."""
    data = None
    try:
        data = options.folder
        with run_logs.forwarded(), recording_failure_to_start(data):
            cluster = Cluster(options.dask, data) if options.dask else None
            with cluster.connected() if cluster else nullcontext():
                summary = run_build(options, StagesAsTasks(), cluster.run_all if cluster else None)
    except Exception as error:
        record_failure(error, data)
        raise
    record_summary(summary, data)
    return summary
