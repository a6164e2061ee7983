"""Our own Prefect server, on a machine with settings of its own."""

import os
import shutil
import signal
import socket
import sqlite3
import subprocess
import sys
from contextlib import closing
from datetime import UTC, datetime, timedelta
from uuid import uuid4

import psutil
import pytest

from cratehouse import CratehouseError
from prefect_api import Api, eventually, has_ended
from registry_server import Registry
from serve_support import serving, stop
from support import ROOT, cli, in_process, write_files

SOURCE = ROOT / "tests/fixtures/cases/rewritten-line/before"
MATERIALIZED = "prefect.asset.materialization.succeeded"


@pytest.fixture
def database(tmp_path, migrated_database, monkeypatch):
    """The empty database of our own server, in a `PREFECT_HOME` that only this test's commands use."""
    (home := tmp_path / "prefect").mkdir()
    monkeypatch.setenv("PREFECT_HOME", str(home))
    shutil.copy(migrated_database, home)
    return home / migrated_database.name


def column(database, query):
    with closing(sqlite3.connect(database, timeout=60)) as db:
        return sorted(value for (value,) in db.execute(query))


def start_build(data, *options, **arguments):
    command = [sys.executable, "-m", "cratehouse", "build", SOURCE, "--data", data, *options]
    return psutil.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True, **arguments)


def server_of(build):
    [server] = eventually(lambda: [child for child in build.children() if "--host=127.0.0.1" in child.cmdline()])
    return server


def test_a_build_survives_proxy_settings_and_a_database_of_a_newer_prefect(warehouse, database):
    shared = database.with_name("prefect.db")
    with closing(sqlite3.connect(shared)) as db:
        db.executescript("CREATE TABLE alembic_version AS SELECT 'f0f0f0f0f0f0' AS version_num")
    before = shared.read_bytes()
    plain = {name: value for name, value in os.environ.items() if "PROXY" not in name.upper()}
    settings = {"ALL_PROXY": "socks5://127.0.0.1:1", "HTTPS_PROXY": "socks://127.0.0.1:1", "NO_PROXY": "[::1],fd00::/8"}
    done = cli("build", SOURCE, "--data", warehouse.data, env=plain | settings)
    assert done.returncode == 0, done.stderr
    assert shared.read_bytes() == before
    assert column(database, "SELECT DISTINCT state_type FROM task_run") == ["COMPLETED"]


def test_a_server_that_cannot_start_names_the_cause(warehouse, database):
    database.write_text("not a database " * 100)
    done = cli("build", SOURCE, "--data", warehouse.data)
    assert done.returncode == 1
    assert "file is not a database" in done.stderr
    assert "Set PREFECT_HOME to a new folder" in done.stderr
    assert "Traceback" not in done.stderr


def test_two_builds_share_a_new_home_and_serve_shows_all_that_they_recorded(api, tmp_path, monkeypatch):
    """The yardstick is the same build on a server that keeps running."""
    from cratehouse import flows

    def recorded(api, data):
        [run] = api.runs(data)
        tasks = sorted((task["name"], task["state_type"]) for task in api.tasks(run))
        assets = api.events(event={"name": [MATERIALIZED]}, resource={"id_prefix": [f"cratehouse:/{data}/"]})
        tables = sorted(event["resource"]["prefect.resource.id"].rpartition("/")[2] for event in assets)
        return run["state_type"], tasks, tables, len(api.logs(run))

    tables = flows.build([SOURCE], tmp_path / "yardstick").changed_tables
    expected = recorded(api, tmp_path / "yardstick")
    assert (expected[0], expected[2]) == ("COMPLETED", sorted(tables))

    monkeypatch.delenv("PREFECT_API_URL")
    monkeypatch.setenv("PREFECT_HOME", str(tmp_path / "prefect"))
    unset = ("CI", "DO_NOT_TRACK", "PREFECT_SERVER_ANALYTICS_ENABLED", "NO_PROXY")
    plain = {name: value for name, value in os.environ.items() if name.upper() not in unset}
    with socket.create_server(("127.0.0.1", 0)) as proxy:
        proxies = {f"{scheme}_proxy": f"http://127.0.0.1:{proxy.getsockname()[1]}" for scheme in ("http", "https")}
        with (
            start_build(tmp_path / "first", env=plain | proxies) as first,
            start_build(tmp_path / "second", env=plain | proxies) as second,
        ):
            server = server_of(first)
            assert server.environ()["PREFECT_SERVER_ANALYTICS_ENABLED"] == "false"
            assert server.environ()["DO_NOT_TRACK"] == "1"
            for build in (first, second):
                output, messages = build.communicate()
                assert (build.returncode, output.startswith("Published snapshot")) == (0, True), messages
                assert "Traceback" not in messages
        # Nothing tried to leave the machine.
        proxy.setblocking(False)
        with pytest.raises(BlockingIOError):
            proxy.accept()
    assert not server.is_running()

    with serving(SOURCE, "--data", tmp_path / "served", "--cron", "0 0 1 1 *", "--port", 0) as (service, address):
        own = Api(address)
        assert [recorded(own, tmp_path / name) for name in ("first", "second")] == [expected, expected]
        assert list((tmp_path / "prefect" / "ui").rglob("index.html"))
        eventually(lambda: own.runs(tmp_path / "served")[0]["state_type"] == "COMPLETED")
        stop(service, service.terminate)


def test_a_server_that_is_killed_is_a_message(warehouse, database):
    with start_build(warehouse.data) as build:
        server_of(build).kill()
        messages = build.communicate(timeout=180)[1]
    assert build.returncode == 1
    assert messages.splitlines()[-1].startswith("error: Prefect's server stopped")


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGKILL], ids=["Ctrl-C", "SIGKILL"])
def test_a_build_that_is_cut_off_leaves_no_server(warehouse, database, tmp_path, number):
    endless = "CREATE TABLE endless AS SELECT sum(hash(range)) AS total FROM range(10000000000000)"
    models = write_files(tmp_path / "models", {"endless.sql": endless})
    with start_build(warehouse.data, "--models", models, start_new_session=True) as build:
        try:
            server = server_of(build)
            eventually(lambda: column(database, "SELECT id FROM task_run"))
            started = [server, *server.children()]
            os.killpg(build.pid, number)
            messages = build.communicate(timeout=180)[1]
        finally:
            if build.poll() is None:
                build.kill()
    assert eventually(lambda: all(map(has_ended, started)), 60)
    assert "Traceback" not in messages
    if number == signal.SIGINT:
        assert (build.returncode, column(database, "SELECT state_type FROM flow_run")) == (130, ["CRASHED"])


@pytest.mark.parametrize("is_ours", [True, False], ids=["our database", "the user's database"])
def test_a_build_removes_old_runs_from_our_own_database_only(warehouse, database, monkeypatch, is_ours):
    if not is_ours:
        database = database.rename(database.with_name("theirs.db"))
        monkeypatch.setenv("PREFECT_API_DATABASE_CONNECTION_URL", f"sqlite+aiosqlite:///{database}")

    def insert(table, **row):
        row["id"] = str(uuid4())
        db.execute(f"INSERT INTO {table} ({', '.join(row)}) VALUES ({', '.join('?' * len(row))})", [*row.values()])
        return row["id"]

    # The API cannot make a run that ended long ago.
    with closing(sqlite3.connect(database)) as db, db:
        flow = insert("flow", name="cratehouse-build")
        for days in (100, 80):
            name, time = f"aged-{days}", f"{datetime.now(UTC) - timedelta(days):%Y-%m-%d %H:%M:%S.%f}"
            run = insert("flow_run", flow_id=flow, name=name, state_type="COMPLETED", end_time=time)
            insert("artifact", flow_run_id=run, key=name)
            insert("log", flow_run_id=run, name=name, level=20, message=name, timestamp=time)
    assert cli("build", SOURCE, "--data", warehouse.data).returncode == 0
    for table, name in {"flow_run": "name", "artifact": "key", "log": "message"}.items():
        left = column(database, f"SELECT {name} FROM {table} WHERE {name} LIKE 'aged-%'")
        assert left == (["aged-80"] if is_ours else ["aged-100", "aged-80"])
    assert len(column(database, "SELECT name FROM flow_run WHERE name LIKE 'published %'")) == 1


def test_a_flow_with_other_options_keeps_its_hooks_and_the_callers_signal_handlers(api):
    from cratehouse.orchestration.guarded_flow import guarded_flow

    @guarded_flow("echo")
    def echo(url):
        return url

    ended = []
    echo.on_completion(lambda flow, run, state: ended.append((flow.name, flow.retries, run.parameters)))
    handlers = [signal.getsignal(number) for number in (signal.SIGINT, signal.SIGTERM)]
    echo.with_options(name="mine").with_options(retries=2)("https://me:hooked@host/index")
    assert ended == [("mine", 2, {"url": "https://host/index"})]
    assert [signal.getsignal(number) for number in (signal.SIGINT, signal.SIGTERM)] == handlers


def test_a_token_in_a_query_is_sent_and_not_kept(api, warehouse, stored, capfd, monkeypatch):
    from cratehouse import flows

    monkeypatch.setenv("CRATEHOUSE_URL_CREDENTIALS", "{}")
    with Registry() as server:
        server.files["dump?key=t0ken"] = (ROOT / "tests/fixtures/dump/documented.tar.gz").read_bytes()
        assert flows.build([SOURCE], warehouse.data, dump=f"{server.url}dump?key=t0ken").row_counts["crate_owners"]
        with pytest.raises(CratehouseError, match=r"dump\?\*\*\*: HTTP 404"):
            flows.build(data=warehouse.data, dump=f"{server.url}dump?key=wr0ng-t0ken")
    for run in api.runs(warehouse.data):
        api.logs(run)
    status = in_process("status", "--data", warehouse.data).stdout
    assert f"{server.url}dump?***" in status
    assert "t0ken" not in status + "".join(capfd.readouterr())
    assert b"t0ken" not in stored()
    assert not [path for path in warehouse.data.rglob("*") if path.is_file() and b"t0ken" in path.read_bytes()]
