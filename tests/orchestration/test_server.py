"""Our own Prefect server, on a machine with settings of its own."""

import os
import sqlite3
from contextlib import closing
from datetime import UTC, datetime, timedelta

import httpx
import pytest

from cratehouse import CratehouseError
from prefect_api import Api, eventually
from registry_server import Registry
from support import ROOT, cli

SOURCE = ROOT / "tests/fixtures/cases/rewritten-line/before"


def test_a_build_survives_proxy_settings_and_a_database_of_a_newer_prefect(warehouse, tmp_path):
    with closing(sqlite3.connect(tmp_path / "prefect.db")) as db:
        db.executescript("CREATE TABLE alembic_version AS SELECT 'f0f0f0f0f0f0' AS version_num")
    before = (tmp_path / "prefect.db").read_bytes()
    plain = {name: value for name, value in os.environ.items() if "PROXY" not in name.upper()}
    settings = {"ALL_PROXY": "socks5://127.0.0.1:1", "HTTPS_PROXY": "socks://127.0.0.1:1", "NO_PROXY": "[::1],fd00::/8"}
    done = cli("build", SOURCE, "--data", warehouse.data, env=plain | settings | {"PREFECT_HOME": str(tmp_path)})
    assert done.returncode == 0, done.stderr
    [own] = tmp_path.glob("cratehouse-prefect-*.db")
    assert f"so runs are recorded in {own}" in done.stderr
    assert (tmp_path / "prefect.db").read_bytes() == before
    with closing(sqlite3.connect(own)) as db:
        assert db.execute("SELECT DISTINCT state_type FROM task_run").fetchall() == [("COMPLETED",)]


def test_a_server_that_cannot_start_names_the_cause(warehouse, tmp_path):
    (tmp_path / "prefect.db").write_text("not a database " * 100)
    done = cli("build", SOURCE, "--data", warehouse.data, env=os.environ | {"PREFECT_HOME": str(tmp_path)})
    assert done.returncode == 1
    assert "file is not a database" in done.stderr
    assert "Set PREFECT_HOME to a new folder" in done.stderr


@pytest.mark.slow
def test_even_a_temporary_server_prunes_old_runs(monkeypatch):
    from cratehouse.orchestration.server import OwnServer

    monkeypatch.setenv("PREFECT_SERVER_SERVICES_DB_VACUUM_LOOP_SECONDS", "1")
    server = OwnServer(None)
    try:
        api = Api(server.address)
        flow = httpx.post(f"{api.url}/flows/", json={"name": "aged"}, timeout=180).json()["id"]
        for days in (80, 100):
            run = {"flow_id": flow, "name": str(days), "state": {"type": "RUNNING"}}
            run = httpx.post(f"{api.url}/flow_runs/", json=run, timeout=180).json()["id"]
            ending = {"state": {"type": "COMPLETED"}, "force": True}
            httpx.post(f"{api.url}/flow_runs/{run}/set_state", json=ending, timeout=180).raise_for_status()
            with closing(sqlite3.connect(server.log.with_name("prefect.db"), timeout=60)) as db, db:
                ended = (datetime.now(UTC) - timedelta(days)).strftime("%Y-%m-%d %H:%M:%S.%f")
                db.execute("UPDATE flow_run SET end_time = ? WHERE id = ?", [ended, run])
        eventually(lambda: [run["name"] for run in api.find("flow_runs", flows={"id": {"any_": [flow]}})] == ["80"], 60)
    finally:
        server.stop()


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
    status = cli("status", "--data", warehouse.data).stdout
    assert f"{server.url}dump?***" in status
    assert "t0ken" not in status + "".join(capfd.readouterr())
    assert b"t0ken" not in stored()
    assert not [path for path in warehouse.data.rglob("*") if path.is_file() and b"t0ken" in path.read_bytes()]
