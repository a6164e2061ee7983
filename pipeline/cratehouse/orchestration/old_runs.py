"""Removes Cratehouse's old runs from the database of our own server. Prefect's clean-up would remove every flow's."""

from datetime import UTC, datetime

import httpx
from prefect.client.orchestration import get_client
from prefect.client.schemas.filters import ArtifactFilter, FlowFilter, FlowRunFilter
from prefect.exceptions import ObjectNotFound
from prefect.settings import get_current_settings

from cratehouse.common.terminal import log
from cratehouse.orchestration import FLOW_NAME

_ENDED = {"type": {"any_": ["COMPLETED", "FAILED", "CANCELLED", "CRASHED"]}}


def remove_old_runs() -> None:
    """Removes as many as the server lists at once. A user who has set up Prefect's own clean-up gets that alone."""
    settings = get_current_settings().server.services.db_vacuum
    if "enabled" in settings.model_fields_set:
        return
    before = {"before_": datetime.now(UTC) - settings.retention_period}
    ours = FlowFilter.model_validate({"name": {"any_": [FLOW_NAME]}})
    try:
        with get_client(sync_client=True) as client:
            # A run that was cancelled before it began may have no end time.
            for age in ({"end_time": before}, {"end_time": {"is_null_": True}, "expected_start_time": before}):
                old = FlowRunFilter.model_validate({"state": _ENDED} | age)
                for run in client.read_flow_runs(flow_filter=ours, flow_run_filter=old):
                    of_run = ArtifactFilter.model_validate({"flow_run_id": {"any_": [run.id]}})
                    for artifact in client.read_artifacts(artifact_filter=of_run):
                        client.delete_artifact(artifact.id)
                    client.delete_flow_run(run.id)
    except (httpx.HTTPError, ObjectNotFound) as error:
        log.warning(f"Old runs could not be removed from Prefect's database: {error}")
