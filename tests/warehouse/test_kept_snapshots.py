"""An open connection keeps its snapshot, whatever else its process opens and closes."""

import gc
import shutil
import subprocess
import sys
from contextlib import closing

import duckdb
import pytest

from cratehouse import attach, connect
from support import ROOT, Warehouse, cli, release

pytestmark = pytest.mark.slow

CASE = ROOT / "tests/fixtures/cases/reader-loses-snapshot"
PRUNE = """
import fcntl, sys
from datetime import UTC, datetime, timedelta
from cratehouse.warehouse import retention
from cratehouse.warehouse.layout import DataFolder
retention.KEPT = 1
{setup}
retention.prune(DataFolder.at(sys.argv[1]), "", datetime.now(UTC), timedelta())
"""


def attached(data):
    attach(db := duckdb.connect(), data)
    return db


def plain(data):
    return duckdb.connect(data / "warehouse.duckdb", read_only=True)


def plainly_attached(data):
    return duckdb.connect().execute(f"ATTACH '{data}/warehouse.duckdb' AS w (READ_ONLY); USE w")


def cursor(data):
    return connect(data).cursor()


@pytest.fixture(scope="module")
def built(tmp_path_factory):
    return Warehouse(tmp_path_factory.mktemp("kept") / "data").build(CASE / "index")


@pytest.fixture
def data(built, tmp_path):
    data = shutil.copytree(built.data, tmp_path / "data", symlinks=True)
    connect(data).close()
    return data


def is_pruned(data, setup=""):
    """Another process prunes as it would after later builds, because a process cannot see its own POSIX locks."""
    (data / "parquet/snapshots/000009-20300101T000000Z").mkdir(exist_ok=True)
    subprocess.run([sys.executable, "-c", PRUNE.format(setup=setup), data], check=True)
    return not list(data.glob("parquet/snapshots/000001-*"))


def count(db):
    return db.sql("SELECT count(*) FROM versions").fetchall()[0][0]


def test_it_outlasts_builds_in_its_own_process_and_in_others(warehouse):
    warehouse.load(release("leaf"))
    with closing(attached(warehouse.data)) as mine:
        assert count(mine) == 1
        connect(warehouse.data).close()
        warehouse.load(release("leaf"), release("leaf", "1.1.0"))
        for memory in ("1GB", "2GB"):
            assert cli("build", "--direct", "--memory", memory, "--data", warehouse.data).returncode == 0
        assert count(mine) == 1


@pytest.mark.parametrize("open_it", [connect, attached, cursor, plain, plainly_attached])
def test_others_that_come_and_go_do_not_release_it_and_closing_does(data, open_it):
    earlier = plainly_attached(data)
    db = open_it(data)
    expected = count(db)
    earlier.close()
    for other in (attached, plainly_attached):
        other(data).close()
    (data / "warehouse.duckdb").read_bytes()
    assert (is_pruned(data), count(db)) == (False, expected)
    db.close()
    del db
    gc.collect()
    assert is_pruned(data)


@pytest.mark.parametrize("open_it", [connect, attached])
def test_our_connections_keep_it_on_a_file_system_without_leases(data, open_it):
    with closing(open_it(data)):
        (data / "warehouse.duckdb").read_bytes()
        assert not is_pruned(data, "del fcntl.F_SETLEASE")


def test_a_connection_through_a_temporary_catalog_keeps_it(data, tmp_path):
    Warehouse(data).build(memory="2GB")
    moved = data.rename(tmp_path / "moved")
    with connect(moved, snapshot="1") as db:
        assert (is_pruned(moved), count(db) > 0) == (False, True)
