"""Readers leave a snapshot as it is, keep it while they read, and need no right to write."""

import subprocess
import sys

import duckdb
import pytest

from cratehouse import connect, flows
from cratehouse.builder.build import run_locked
from cratehouse.builder.options import BuildOptions
from support import Warehouse, before_publishing, cli, in_process, read_only

SPILLER = """
import cratehouse, sys
db = cratehouse.connect(sys.argv[1])
db.execute("SET memory_limit = '30MB'; SET threads = 1")
db.execute("CREATE TEMP TABLE large AS SELECT md5(range::VARCHAR) FROM range(1500000)")
input("\\n")
"""


def files_under(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def test_a_killed_reader_spills_outside_the_snapshot_and_the_next_build_clears_up(outdated):
    before = files_under(outdated.data / "parquet")
    command = [sys.executable, "-uc", SPILLER, outdated.data]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as reader:
        assert reader.stdout.readline()
        [spill] = outdated.data.glob("state/spill.*")
        assert files_under(outdated.data / "parquet") == before
        outdated.build()
        assert list(spill.iterdir())
        reader.kill()
    outdated.build()
    assert not spill.exists()


@pytest.mark.parametrize(
    "open_it", [connect, lambda data: duckdb.connect(data / "warehouse.duckdb", read_only=True)], ids=["ours", "plain"]
)
def test_a_reader_keeps_its_snapshot_after_a_build_in_its_own_process(outdated, open_it):
    with open_it(outdated.data) as db:
        for memory in ("1GB", "2GB"):
            outdated.build(memory=memory)
        assert cli("build", "--direct", "--memory", "3GB", "--data", outdated.data).returncode == 0
        assert db.execute("SELECT crate FROM versions").fetchall() == [("old",)]


def test_a_batch_that_outlives_its_failed_build_cannot_reach_a_later_one(outdated):
    left_over = []

    def fail(function, items):
        left_over.extend((function, item) for item in items)
        raise KeyboardInterrupt

    def write_late():
        [(_, partition)] = left_over
        late = partition.inputs.snapshot / "versions/part-00000.parquet"
        late.parent.mkdir(parents=True, exist_ok=True)
        late.write_bytes(b"late")

    def pipeline(run):
        run.run_all = fail
        flows.pipeline(run)

    with pytest.raises(KeyboardInterrupt):
        run_locked(pipeline, BuildOptions(data=outdated.data))
    with before_publishing(write_late):
        outdated.build()
    assert outdated.releases() == ["new 1.0.0", "old 1.0.0"]


@pytest.fixture
def read_only_copy(outdated, tmp_path):
    outdated.build()
    with duckdb.connect(outdated.data / "warehouse.duckdb") as db:
        db.execute("CREATE TABLE notes AS SELECT 7")
    with read_only(outdated.data.rename(tmp_path / "copy")) as copy:
        yield copy


def test_a_read_only_copy_opens(read_only_copy):
    copy = Warehouse(read_only_copy)
    assert (copy.releases(), copy.value("FROM notes")) == (["new 1.0.0", "old 1.0.0"], 7)
    with connect(read_only_copy, snapshot="1") as earlier:
        assert earlier.execute("SELECT crate FROM versions").fetchall() == [("old",)]
    assert in_process("status", "--verify", "--data", read_only_copy).returncode == 0
    refused = in_process("build", "--direct", "--data", read_only_copy)
    assert (refused.returncode, refused.stderr[:7]) == (1, "error: ")
