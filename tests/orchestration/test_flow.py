import asyncio
import base64
import json
import os
import socket
import sqlite3
import subprocess
import sys
from contextlib import closing
from uuid import uuid4

import psutil
import pytest

from cratehouse import CratehouseError, flows
from cratehouse.common.errors import TransientError
from cratehouse.sources.sparse import client as sparse_client
from cratehouse.warehouse.last_build import last_outcome
from cratehouse.warehouse.layout import DataFolder
from message_server import Inbox
from prefect_api import eventually, has_ended
from registry_server import Registry
from support import SAMPLE, cli, release

STAGES = ["fetch", "read", "normalize", "history", "models", "resolve", "views", "check", "publish"]


@pytest.fixture
def registry(monkeypatch):
    monkeypatch.setattr(sparse_client, "ATTEMPTS", 1)
    with Registry() as registry:
        yield registry.hold(release("app"))


def test_a_run_has_a_task_per_stage_with_logs_and_row_counts(api, warehouse, sample):
    warehouse.summary = flows.build([SAMPLE], warehouse.data)
    assert warehouse.tables() == sample.tables()

    [run] = api.runs(warehouse.data)
    tasks = api.tasks(run)
    assert run["state_type"] == "COMPLETED"
    assert [task["name"] for task in tasks if task["name"] in STAGES] == STAGES
    logs = {(log["task_run_id"], log["message"].split()[0]) for log in api.logs(run)}
    assert {(task["id"], task["name"]) for task in tasks} | {(None, "Published")} <= logs
    artifacts = api.find("artifacts", flow_runs={"id": {"any_": [run["id"]]}})
    [artifact] = (each for each in artifacts if each["key"] == "cratehouse-row-counts")
    assert {row["table"]: row["rows"] for row in json.loads(artifact["data"])} == warehouse.summary.row_counts

    assert not flows.build(data=warehouse.data).published
    snapshot = warehouse.summary.snapshot
    assert [run["name"] for run in api.runs(warehouse.data)] == [f"published {snapshot}", f"unchanged {snapshot}"]


def test_a_url_for_the_data_folder_fails_the_run_and_writes_nothing(api, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with pytest.raises(CratehouseError, match="cannot open s3://wh/data"):
        flows.build([SAMPLE], "s3://wh/data")
    [run] = api.runs("s3://wh/data")
    assert (run["state_type"], run["name"][:26]) == ("FAILED", "failed: --data cannot open")
    assert list(tmp_path.iterdir()) == []


def test_a_run_gets_the_sample_only_where_no_data_folder_is_named(api, warehouse, tmp_path):
    with pytest.raises(CratehouseError, match="No source is named"):
        flows.build(data=warehouse.data)
    (elsewhere := tmp_path / "elsewhere").mkdir()
    done = cli("build", cwd=elsewhere)
    assert (done.returncode, "reads the sample" in done.stderr) == (0, True)


def test_an_expected_failure_is_a_message_and_is_not_retried(api, warehouse, registry):
    registry.faults["3/a/app"] = [403]
    with pytest.raises(CratehouseError, match="HTTP 403"):
        flows.build([registry.source], warehouse.data, crates=["app"])
    [run] = api.runs(warehouse.data)
    logs = api.logs(run)
    assert (run["state_type"], run["name"][:20]) == ("FAILED", "failed: Cannot fetch")
    assert [(task["name"], task["run_count"]) for task in api.tasks(run)] == [("fetch", 1)]
    assert any(log["level"] == 40 and log["message"].startswith("Cannot fetch") for log in logs)
    assert "Traceback" not in str(logs)


def test_a_lasting_transient_failure_ends_the_run(api, warehouse, registry):
    registry.faults["config.json"] = [500] * 9
    with pytest.raises(TransientError):
        flows.build([registry.source], warehouse.data, crates=["app"])
    assert len(registry.requests) == 4
    assert "HTTP 500" in last_outcome(DataFolder(warehouse.data)).error
    assert "Traceback" not in str(api.logs(*api.runs(warehouse.data)))


def test_retries_and_warnings_are_logged_and_a_password_is_not(api, warehouse, registry, stored, capfd):
    registry.authorization = "Basic " + base64.b64encode(b"me:s3cret").decode()
    registry.faults["3/a/app"] = [503, 503]
    source = registry.source.replace("://", "://me:s3cret@")
    assert flows.build.with_options(name="mine")([source], warehouse.data, crates=["app", "typo"]).published

    [run] = api.runs(warehouse.data)
    assert run["parameters"]["sources"] == [registry.source]
    assert api.tasks(run)[0]["run_count"] == 3
    warnings = [log["message"] for log in api.logs(run) if log["level"] == 30]
    assert ["HTTP 503" in warning for warning in warnings] == [True, True, False]
    assert "has no crate named typo" in warnings[2]

    flows.build.to_deployment("mine", parameters={"sources": [source], "dump": source}).apply()
    assert registry.source.encode() in stored()
    assert b"s3cret" not in stored()
    assert "s3cret" not in "".join(capfd.readouterr())


def test_an_unreachable_server_is_a_message(warehouse):
    with socket.socket() as unanswering, Inbox() as inbox:
        unanswering.bind(("127.0.0.1", 0))
        url = f"http://127.0.0.1:{unanswering.getsockname()[1]}/api"
        done = cli(
            "build", SAMPLE, "--data", warehouse.data, "--notify", inbox.url, env=os.environ | {"PREFECT_API_URL": url}
        )
    assert done.returncode == 1
    _sent, error = done.stderr.splitlines()
    assert error.startswith(f"error: Cannot use the Prefect server at {url}")
    assert "Cannot use the Prefect server" in inbox.take()[0]["message"]
    assert "Cannot use the Prefect server" in last_outcome(DataFolder(warehouse.data)).error


def test_a_run_that_loses_its_lease_sends_the_failure_message(api, warehouse, monkeypatch):
    """Prefect renews the lease of a deployment's run in this way, and cancels the run if the server has none."""
    from prefect.concurrency._leases import maintain_concurrency_lease

    from cratehouse.builder import stages

    def fetch(_plan):
        with maintain_concurrency_lease(uuid4(), 60, raise_on_lease_renewal_failure=True):
            eventually(lambda: False)

    monkeypatch.setattr(stages, "fetch", fetch)
    with Inbox() as inbox:
        monkeypatch.setenv("CRATEHOUSE_NOTIFY", inbox.url)
        with pytest.raises(asyncio.CancelledError):
            flows.build([SAMPLE], warehouse.data)
    [message] = inbox.take()
    assert (message["type"], "cancelled" in message["message"]) == ("failure", True)


def test_without_a_server_the_run_is_recorded_and_nothing_is_sent_or_left(warehouse, tmp_path):
    home = tmp_path / "prefect"
    plain = {name: value for name, value in os.environ.items() if not name.startswith("PREFECT_")}
    plain = {name: value for name, value in plain.items() if name.upper() not in ("CI", "DO_NOT_TRACK", "NO_PROXY")}
    with socket.create_server(("127.0.0.1", 0)) as proxy:
        proxies = {f"{scheme}_proxy": f"http://127.0.0.1:{proxy.getsockname()[1]}" for scheme in ("http", "https")}
        with psutil.Popen(
            [sys.executable, "-m", "cratehouse", "build", SAMPLE, "--data", warehouse.data],
            env=plain | proxies | {"PREFECT_HOME": str(home)},
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            text=True,
        ) as build:
            [server] = eventually(lambda: [each for each in build.children() if "temporary" in each.cmdline()])
            assert server.environ()["PREFECT_SERVER_ANALYTICS_ENABLED"] == "false"
            assert server.environ()["DO_NOT_TRACK"] == "1"
            output, messages = build.communicate()
        proxy.setblocking(False)
        with pytest.raises(BlockingIOError):
            proxy.accept()
    assert build.returncode == 0, messages
    assert output.startswith("Published snapshot")
    assert not server.is_running()
    with closing(sqlite3.connect(home / "prefect.db")) as db:
        tasks = db.execute("SELECT name, state_type FROM task_run ORDER BY start_time").fetchall()
    assert tasks == [(line.split()[0], "COMPLETED") for line in messages.splitlines()[1:]]


def test_the_server_does_not_outlive_a_killed_build(warehouse):
    with psutil.Popen([sys.executable, "-m", "cratehouse", "build", SAMPLE, "--data", warehouse.data]) as build:
        [server] = eventually(lambda: [each for each in build.children() if "temporary" in each.cmdline()])
        build.kill()
    assert eventually(lambda: has_ended(server))
