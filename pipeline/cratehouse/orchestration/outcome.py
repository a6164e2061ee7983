"""What a flow run leaves in Prefect when it ends: its name and its artifacts."""

from contextlib import suppress
from typing import Any

import httpx
from prefect import get_run_logger
from prefect.artifacts import create_table_artifact
from prefect.context import FlowRunContext

from cratehouse.builder.options import BuildOptions
from cratehouse.builder.summary import PartlyFailed, Summary
from cratehouse.common import credentials, shipped
from cratehouse.common.database import Connection, records
from cratehouse.common.terminal import printable, printable_lines
from cratehouse.connection import connect
from cratehouse.querying.changes import HEADINGS, changes_since
from cratehouse.warehouse.last_build import cause_of
from cratehouse.warehouse.layout import DataFolder
from cratehouse.warehouse.manifest import Manifest

_LONGEST_NAME = 120
_MOST_CHANGES_OF_A_KIND = 100
_TESTS = "FROM test_results ORDER BY failing_rows IS NOT DISTINCT FROM 0, level, model, test"


def record_summary(summary: Summary, data: DataFolder) -> None:
    """Logs the summary, creates the run's artifacts, and names the run after its snapshot."""
    get_run_logger().info(printable_lines(str(summary)))
    manifest = Manifest.load(data.snapshots / summary.snapshot)
    rows = [{"table": table, "rows": count} for table, count in summary.row_counts.items()]
    create_table_artifact(rows, key="cratehouse-row-counts", description=f"Rows in snapshot {summary.snapshot}")
    if summary.projects or summary.published or summary.failures:
        with connect(data.root, snapshot=summary.snapshot) as db:
            if summary.projects:
                count, findings = (
                    summary.row_counts["project_findings"],
                    records(db, shipped.query("artifacts/worst_findings")),
                )
                description = f"The worst {len(findings):,} of {count:,} open findings"
                create_table_artifact(findings, key="cratehouse-findings", description=description)
            if summary.published:
                _record_changes(db, manifest, summary.new_events)
            if summary.published or summary.failures:
                _record_tests(db)
    _name_run(f"{'published' if summary.published else 'unchanged'} {summary.snapshot}")


def record_failure(error: Exception, options: BuildOptions) -> None:
    """Renames the Prefect flow run to `failed:` and the cause.

    If the build finished and only some models or inputs failed, its summary and artifacts are recorded too.
    """
    cause = cause_of(error).partition("\n")[0]
    if isinstance(error, PartlyFailed) and error.summary:
        record_summary(error.summary, options.folder)
        cause = ", ".join(error.summary.failures)
    # A server that is gone must not hide the error.
    with suppress(httpx.HTTPError):
        _name_run(f"failed: {printable(credentials.redact(cause))}")


def _record_changes(db: Connection, manifest: Manifest, new_events: int) -> None:
    began = manifest.read_at or manifest.created_at
    changes = changes_since(db, manifest, began.replace(tzinfo=None), new_events)
    rows: list[dict[str, Any]] = [{"change": "Note", "what": note} for note in changes.notes]
    counts = []
    for name, found in changes.lists.items():
        if count := found.aggregate("count(*)").fetchall()[0][0]:
            counts.append(f"{HEADINGS[name]}: {count:,}.")
            for _observed_at, *values in found.limit(_MOST_CHANGES_OF_A_KIND).fetchall():
                rows.append({"change": HEADINGS[name], "what": " ".join(filter(None, values))})
    create_table_artifact(rows, key="cratehouse-changes", description=" ".join(counts) or "No change was recorded.")


def _record_tests(db: Connection) -> None:
    tests = records(db, _TESTS)
    passed = sum(test["failing_rows"] == 0 for test in tests)
    create_table_artifact(tests, key="cratehouse-tests", description=f"{passed:,} of {len(tests):,} tests passed")


def _name_run(name: str) -> None:
    """Renames the flow run, so that the list of runs shows what each did in place of a random name."""
    if (context := FlowRunContext.get()) and context.flow_run:
        shown = name if len(name) < _LONGEST_NAME else name[: _LONGEST_NAME - 1] + "…"
        context.client.update_flow_run(context.flow_run.id, name=shown)
