"""Our own Prefect server, on a machine with settings of its own."""

import os
import shutil
import sqlite3
from contextlib import closing
from datetime import UTC, datetime, timedelta
from importlib import metadata

import pytest

from cratehouse import CratehouseError
from prefect_api import Api
from registry_server import Registry
from support import ROOT, cli, in_process

SOURCE = ROOT / "tests/fixtures/cases/rewritten-line/before"


def test_a_build_survives_proxy_settings_and_a_database_of_a_newer_prefect(warehouse, tmp_path, migrated_database):
    own = shutil.copy(migrated_database, tmp_path / f"cratehouse-prefect-{metadata.version('prefect')}.db")
    with closing(sqlite3.connect(tmp_path / "prefect.db")) as db:
        db.executescript("CREATE TABLE alembic_version AS SELECT 'f0f0f0f0f0f0' AS version_num")
    before = (tmp_path / "prefect.db").read_bytes()
    plain = {name: value for name, value in os.environ.items() if "PROXY" not in name.upper()}
    settings = {"ALL_PROXY": "socks5://127.0.0.1:1", "HTTPS_PROXY": "socks://127.0.0.1:1", "NO_PROXY": "[::1],fd00::/8"}
    done = cli("build", SOURCE, "--data", warehouse.data, env=plain | settings | {"PREFECT_HOME": str(tmp_path)})
    assert done.returncode == 0, done.stderr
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


def test_a_build_removes_its_own_old_runs_and_no_others(warehouse, tmp_path, migrated_database):
    from cratehouse.orchestration.server import OwnServer

    def post(path, **body):
        return Api(server.address).post(path, body)

    def left(query):
        with closing(sqlite3.connect(tmp_path / "prefect.db", timeout=60)) as db, db:
            return sorted(name for (name,) in db.execute(query) if name[-1].isdigit() and " " not in name)

    shutil.copy(migrated_database, tmp_path)
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("PREFECT_HOME", str(tmp_path))
        server = OwnServer(None)
    try:
        for flow, days in [("theirs", 100), ("cratehouse-build", 100), ("cratehouse-build", 80)]:
            name, time = f"{flow}-{days}", (datetime.now(UTC) - timedelta(days)).isoformat()
            flow_id = post("flows/", name=flow)["id"]
            run = post("flow_runs/", flow_id=flow_id, name=name, state={"type": "RUNNING"})["id"]
            post(f"flow_runs/{run}/set_state", state={"type": "COMPLETED"}, force=True)
            post("artifacts/", flow_run_id=run, key=name, data="text")
            log = {"name": name, "level": 20, "message": name, "timestamp": time, "flow_run_id": run}
            Api(server.address).post("logs/", [log])
            left(f"UPDATE flow_run SET end_time = datetime('now', '-{days} days') WHERE id = '{run}'")
    finally:
        server.stop()
    environment = os.environ | {"PREFECT_HOME": str(tmp_path), "PREFECT_SERVER_SERVICES_DB_VACUUM_LOOP_SECONDS": "1"}
    assert cli("build", SOURCE, "--data", warehouse.data, env=environment).returncode == 0
    for query in ("SELECT name FROM flow_run", "SELECT key FROM artifact", "SELECT message FROM log"):
        assert left(query) == ["cratehouse-build-80", "theirs-100"]


def test_an_older_prefects_database_is_migrated_only_if_it_is_ours(tmp_path):
    from prefect.settings import PREFECT_API_DATABASE_CONNECTION_URL, temporary_settings

    from cratehouse.orchestration.server_database import database_settings

    with (
        closing(sqlite3.connect(tmp_path / "prefect.db")) as db,
        temporary_settings({PREFECT_API_DATABASE_CONNECTION_URL: f"sqlite+aiosqlite:///{tmp_path}/prefect.db"}),
    ):
        # This is the revision of Prefect's first migration.
        db.executescript("CREATE TABLE alembic_version AS SELECT '9725c1cbee35' AS version_num")
        db.executescript("CREATE TABLE flow AS SELECT 'cratehouse-build' AS name")
        assert database_settings(tmp_path) == {}
        db.executescript("INSERT INTO flow VALUES ('theirs')")
        assert "cratehouse-prefect-" in database_settings(tmp_path)["PREFECT_API_DATABASE_CONNECTION_URL"]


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
