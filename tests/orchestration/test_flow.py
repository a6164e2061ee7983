import base64
import json
import os
import socket

import pytest

from advisory_support import advisory, write_advisories
from cratehouse import CratehouseError, flows
from cratehouse.common.errors import TransientError
from cratehouse.models.sql_files import our_models
from cratehouse.sources.sparse import client as sparse_client
from cratehouse.warehouse.last_build import last_outcome
from cratehouse.warehouse.layout import DataFolder
from message_server import Inbox
from prefect_api import eventually
from project_support import write_project
from registry_server import Registry
from support import SAMPLE, cli, release, write_files

MODELS = {
    "owners.sql": "-- references: (crate) -> wanted (crate)\nCREATE TABLE owners AS SELECT crate FROM crates",
    "wanted.sql": "SELECT 'none' AS crate",
    "reads_owners.sql": "CREATE TABLE reads_owners AS FROM owners",
    "sound.sql": "CREATE TABLE sound AS SELECT count(*) AS n FROM dependents('cubecl')",
}


def graph_of(tasks):
    """The names of the task runs that each task run depends on."""
    names = {task["id"]: task["name"] for task in tasks}
    return {
        task["name"]: {names[upstream["id"]] for inputs in task["task_inputs"].values() for upstream in inputs}
        for task in tasks
    }


@pytest.fixture
def registry(monkeypatch):
    monkeypatch.setattr(sparse_client, "ATTEMPTS", 1)
    with Registry() as registry:
        yield registry.hold(release("app"))


def test_a_crawl_waits_for_the_projects(api, warehouse, registry, tmp_path):
    flows.build([registry.source], warehouse.data, projects=[write_project(tmp_path / "mine", "app 1.0.0")])
    assert warehouse.releases() == ["app 1.0.0"]
    [run] = api.runs(warehouse.data)
    assert graph_of(api.tasks(run))["fetch_index"] == {"fetch_projects"}


def test_a_run_has_a_task_per_table_with_logs_and_row_counts(api, warehouse, sample):
    warehouse.summary = flows.build([SAMPLE], warehouse.data)
    assert warehouse.tables() == sample.tables()

    [run] = api.runs(warehouse.data)
    tasks = api.tasks(run)
    assert run["state_type"] == "COMPLETED"
    graph = graph_of(tasks)
    assert {model.name for model in our_models() if model.kind == "table"} < graph.keys()
    assert graph["fetch_index"] == graph["fetch_projects"] == set()
    assert graph["read_index"] == {"fetch_index"}
    assert graph["crates"] == {"internal.crate_summaries", "internal.uses"}
    assert graph["exposure"] == {"resolve_lockfiles", "affected_versions"}
    assert graph["publish"] == {"find_registries", "check_snapshot"}
    assets = {name: inputs for name, inputs in graph.items() if name.startswith("asset ")}
    assert assets == {f"asset {table}": {"publish"} for table in warehouse.summary.row_counts}
    tasks = [task for task in tasks if task["name"] not in assets]
    logs = {(log["task_run_id"], log["message"].split()[0]) for log in api.logs(run)}
    assert {(task["id"], task["name"]) for task in tasks} | {(None, "Published")} <= logs
    artifacts = api.find("artifacts", flow_runs={"id": {"any_": [run["id"]]}})
    [artifact] = (each for each in artifacts if each["key"] == "cratehouse-row-counts")
    assert {row["table"]: row["rows"] for row in json.loads(artifact["data"])} == warehouse.summary.row_counts

    assert not flows.build(data=warehouse.data).published
    snapshot = warehouse.summary.snapshot
    assert [run["name"] for run in api.runs(warehouse.data)] == [f"published {snapshot}", f"unchanged {snapshot}"]


def test_a_failed_model_is_one_failed_task_run(api, warehouse, tmp_path):
    advisories = write_advisories(tmp_path / "advisories", advisory("RUSTSEC-2099-0001", "cubecl"))
    with pytest.raises(CratehouseError, match="The model `owners` failed"):
        flows.build([SAMPLE], warehouse.data, advisories=advisories, models=write_files(tmp_path / "models", MODELS))
    tasks = api.tasks(*api.runs(warehouse.data))
    assert [task["name"] for task in tasks if task["state_type"] != "COMPLETED"] == ["owners"]
    graph = graph_of(tasks)
    assert (graph["owners"], "reads_owners" in graph) == ({"crates"}, False)
    assert graph["match_advisories"] == {"load_advisories", "find_registries"}
    assert {"normalize", "crates"} <= graph["sound"]
    assert ("asset sound" in graph, "asset owners" in graph) == (True, False)


def test_a_url_that_is_no_store_fails_the_run_and_writes_nothing(api, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with pytest.raises(CratehouseError, match="cannot open hdfs://wh/data"):
        flows.build([SAMPLE], "hdfs://wh/data")
    [run] = api.runs("hdfs://wh/data")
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
    assert {task["name"]: task["run_count"] for task in api.tasks(run)} == {"fetch_index": 1, "fetch_projects": 1}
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
    assert [task["run_count"] for task in api.tasks(run) if task["name"] == "fetch_index"] == [3]
    warnings = [log["message"] for log in api.logs(run) if log["level"] == 30]
    assert ["HTTP 503" in warning for warning in warnings] == [True, True, False]
    assert "has no crate named typo" in warnings[2]

    flows.build.to_deployment("mine", parameters={"sources": [source], "dump": source}).apply()
    assert registry.source.encode() in stored()
    assert b"s3cret" not in stored()
    assert "s3cret" not in "".join(capfd.readouterr())


def test_a_git_url_of_projects_is_tried_again(api, warehouse):
    with socket.socket() as unanswering:
        unanswering.bind(("127.0.0.1", 0))
        with pytest.raises(CratehouseError, match="shop"):
            flows.build(
                [str(SAMPLE)], warehouse.data, projects=[f"http://127.0.0.1:{unanswering.getsockname()[1]}/shop.git"]
            )
    [run] = api.runs(warehouse.data)
    assert [task["run_count"] for task in api.tasks(run) if task["name"] == "fetch_repository"] == [4]
    assert warehouse.value("SELECT count(*) FROM versions") > 0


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


def test_a_run_that_prefect_cancels_sends_the_failure_message(api, warehouse, monkeypatch):
    """Prefect cancels a run that takes too long in the same way as one that has lost its deployment's lease."""
    monkeypatch.setattr(flows, "list_changes", lambda *_: eventually(lambda: False))
    with Inbox() as inbox:
        monkeypatch.setenv("CRATEHOUSE_NOTIFY", inbox.url)
        with pytest.raises(TimeoutError):
            flows.build.with_options(timeout_seconds=10)([SAMPLE], warehouse.data)
    [message] = inbox.take()
    assert (message["type"], "cancelled" in message["message"]) == ("failure", True)
