import base64
import os
import signal
import socket
import threading

import httpx
import pytest

from advisory_support import advisory, write_advisories
from cratehouse.builder.options import OPTIONS
from cratehouse.orchestration.schedule import is_cron
from cratehouse.warehouse.last_build import last_outcome
from cratehouse.warehouse.layout import DataFolder
from message_server import SECRET, Inbox
from prefect_api import Api, eventually
from project_support import write_project
from registry_server import Registry
from serve_support import kill, serving, stop
from support import Warehouse, cli, in_process, release, write_files


@pytest.fixture
def registry():
    with Registry() as registry:
        yield registry.hold(release("app"))


def deployments(api, data):
    return [deployment for deployment in api.find("deployments") if deployment["parameters"].get("data") == str(data)]


def test_scheduled_runs_do_not_overlap_tell_news_once_and_stop_on_sigterm(registry, warehouse, stored, capfd, tmp_path):
    advisories = write_advisories(tmp_path / "advisories", advisory("OTHER", "other"))
    registry.authorization = "Basic " + base64.b64encode(b"me:s3cret").decode()
    source = registry.source.replace("://", "://me:s3cret@")
    go_on = threading.Event()
    registry.before_reply = lambda _: go_on.wait(20)
    # A sixth field counts seconds.
    options = ["--crate", "app", "--data", warehouse.data, "--cron", "* * * * * */5", "--port", 0]
    options += ["--advisories", advisories, "--projects", write_project(tmp_path / "mine", "app 1.0.0")]
    with Inbox() as inbox, serving(source, *options, "--notify", inbox.url) as (service, address):
        api = Api(address)

        def scheduled(state):
            return [run for run in api.runs(warehouse.data) if run["auto_scheduled"] and run["state_type"] == state]

        assert address.startswith("http://127.0.0.1:")
        assert "<html" in httpx.get(address, headers={"Accept": "text/html"}, follow_redirects=True).text
        foreign = httpx.get(f"{api.url}/health", headers={"Origin": "https://example.invalid"})
        assert "access-control-allow-origin" not in foreign.headers

        assert "concurrency limit" in eventually(lambda: scheduled("CANCELLED"))[0]["state"]["message"]
        go_on.set()
        eventually(lambda: [run for run in api.runs(warehouse.data) if run["state_type"] == "COMPLETED"])
        registry.hold(release("app"), release("app", "1.1.0"))
        write_files(advisories, dict([advisory("RUSTSEC-2099-0001", "app")]))
        [message] = eventually(inbox.take)
        runs = len(scheduled("COMPLETED"))
        eventually(lambda: len(scheduled("COMPLETED")) >= runs + 2)
        assert ("RUSTSEC-2099-0001" in message["message"], inbox.take()) == (True, [])
        assert warehouse.rows("SELECT event FROM project_events") == [("opened",)]
        assert warehouse.rows("SELECT version, event FROM events") == [("1.1.0", "published")]
        assert not scheduled("FAILED")
        stop(service, service.terminate)
    assert b"s3cret" not in stored()
    assert SECRET.encode() not in stored()
    assert "s3cret" not in capfd.readouterr().err


def test_a_configured_server_is_used_and_a_killed_run_does_not_block_the_next(api, registry, warehouse, capfd):
    arguments = [registry.source, "--crate", "app", "--data", warehouse.data, "--cron", "0 0 1 1 *", "--allow-shrink"]

    def states():
        return [run["state_type"] for run in api.runs(warehouse.data) if not run["auto_scheduled"]]

    registry.faults["config.json"] = ["stall"] * 2
    with serving(*arguments) as (service, address):
        assert api.url.startswith(address)
        eventually(lambda: registry.requests)
        second = cli("serve", *arguments)
        assert (second.returncode, "Another `cratehouse serve` is running" in second.stderr) == (1, True)
        kill(service)

    registry.requests.clear()
    registry.faults["config.json"] = ["stall"] * 5
    with Inbox() as inbox, serving(*arguments, "--notify", inbox.url) as (service, _):
        eventually(lambda: registry.requests)
        assert states() == ["CRASHED", "RUNNING"]
        stop(service, lambda: os.killpg(service.pid, signal.SIGINT))
    assert states()[1] in ("CANCELLED", "CRASHED")
    assert "stopped" in last_outcome(DataFolder(warehouse.data)).error
    [deployment] = deployments(api, warehouse.data)
    assert deployment["paused"]
    assert [message["type"] for message in inbox.take()] == ["failure"]
    # --allow-shrink is for the first run only.
    allowed = {run["auto_scheduled"]: "allow_shrink" in run["parameters"] for run in api.runs(warehouse.data)}
    assert (allowed[False], allowed.get(True, False), "allow_shrink" in deployment["parameters"]) == (
        True,
        False,
        False,
    )
    assert "Traceback" not in capfd.readouterr().err


def test_only_the_first_run_in_a_folder_that_was_not_named_gets_the_sample(api, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    data = DataFolder(tmp_path / "data")
    with serving("--cron", "0 0 1 1 *") as (service, _):
        eventually(lambda: [run for run in api.runs(data.root) if run["state_type"] == "COMPLETED"])
        stop(service, service.terminate)
    assert Warehouse(data.root).value("SELECT count(*) FROM versions") == 47
    [deployment] = deployments(api, data.root)
    assert not deployment["parameters"].get("sources")


def test_the_form_that_starts_a_run_describes_every_parameter(api):
    from cratehouse import flows

    deployment = api.request("GET", f"deployments/{flows.build.to_deployment('form').apply()}")
    fields = deployment["parameter_openapi_schema"]["properties"]
    descriptions = {name: field["description"] for name, field in fields.items()}
    assert descriptions == {name: option.help for name, option in OPTIONS.items()}


def test_a_schedule_must_fall_due():
    assert all(map(is_cron, ["0 * * * *", "0 0 29 2 *", "@daily"]))
    assert not any(map(is_cron, ["", "61 * * * *", "0 0 30 2 *"]))


def test_wrong_usage_and_a_busy_port_are_messages(warehouse):
    done = in_process("serve", "--data", warehouse.data, "--cron", "hourly", "--port", 0)
    assert (done.returncode, "--cron" in done.stderr) == (2, True)
    with socket.create_server(("127.0.0.1", 0)) as busy:
        done = cli("serve", "--data", warehouse.data, "--port", busy.getsockname()[1])
    assert (done.returncode, "Choose another --port" in done.stderr) == (1, True)
