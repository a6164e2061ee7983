"""However a build ends, the old or the new warehouse is there, whole."""

import shutil
import signal
import subprocess
import sys

import pytest

from cratehouse import CratehouseError
from support import Warehouse, before_publishing, cli, dep, release, write_files, write_index

# The releases, the events and the crates. Then each row of a shipped history and of a user's: the crate, its number of
# dependents, whether the first build began the row, and whether it has ended.
OLD = (["old 1.0.0"], [], ["old"], *[[("old", 0, True, False)]] * 2)
_PAST = [("new", 0, False, False), ("old", 0, True, True), ("old", 1, False, False)]
NEW = (["new 1.0.0", "old 1.0.0"], ["published new 1.0.0"], ["new", "old"], _PAST, _PAST)
MODEL = "-- key: crate\n-- history: true\nCREATE TABLE mine AS SELECT crate, dependent_count FROM crates"

# A kill leaves just what is on disk, so one build gives the state of a kill before each step of publishing.
PHOTOGRAPHER = """
import subprocess, sys
from itertools import count
from cratehouse import flows
from cratehouse.builder.options import BuildOptions
data, album = sys.argv[1:]
numbers, publish = count(), flows.publish.fn
def photograph(event, arguments):
    if event in ("os.rename", "os.link", "os.symlink", "os.remove", "shutil.rmtree"):
        subprocess.run(["cp", "-a", data, f"{album}/{next(numbers):03}"], check=True)
flows.publish.fn = lambda *arguments: (sys.addaudithook(photograph), publish(*arguments))
flows.run_build(BuildOptions(data=data))
"""
KILLED_AFTER = """
import signal, sys
from cratehouse import flows
from cratehouse.builder.options import BuildOptions
task = getattr(flows, sys.argv[2])
task.fn = lambda *arguments, run=task.fn: (run(*arguments), signal.raise_signal(signal.SIGKILL))
flows.run_build(BuildOptions(data=sys.argv[1]))
"""
READER = """
import duckdb, select, sys
query = "SELECT (SELECT count(*) FROM versions), (SELECT count(*) FROM crates), (SELECT count(*) FROM events)"
last = None
while True:
    stopping = select.select([sys.stdin], [], [], 0.01)[0]
    with duckdb.connect(sys.argv[1], read_only=True) as db:
        if (counts := db.execute(query).fetchall()[0]) != last:
            print(*(last := counts), flush=True)
    if stopping:
        break
"""


@pytest.fixture(scope="module")
def original(tmp_path_factory):
    data = tmp_path_factory.mktemp("original") / "data"
    write_index(data / "raw", [release("old")])
    return Warehouse(data).build(models=write_files(data / "models", {"mine.sql": MODEL}))


@pytest.fixture
def outdated(outdated):
    """The new crate depends on the old one, so that the next build also ends a row of history."""
    write_index(outdated.data / "raw", [release("old"), release("new", "1.0.0", dep("old"))])
    return outdated


def state(warehouse):
    found = warehouse.releases(), warehouse.events(), warehouse.column("SELECT crate FROM crates")
    assert (warehouse.data / "parquet/current").resolve().name == warehouse.value("SELECT internal.snapshot_id()")
    past = (
        "SELECT crate, dependent_count, valid_from = min(valid_from) OVER (), valid_to IS NOT NULL FROM {} ORDER BY ALL"
    )
    return *found, *(warehouse.rows(past.format(table)) for table in ("crates_history", "mine_history"))


def assert_recovers(warehouse):
    assert state(warehouse.build()) == NEW
    assert sorted(path.name for path in (warehouse.data / "parquet").iterdir()) == ["current", "snapshots"]
    assert len(list((warehouse.data / "parquet/snapshots").iterdir())) == 2


def test_a_kill_before_each_step_of_publishing(outdated, tmp_path):
    (album := tmp_path / "album").mkdir()
    subprocess.run([sys.executable, "-c", PHOTOGRAPHER, outdated.data, album], check=True)
    states, recovered = [], set()
    for picture in sorted(album.iterdir()):
        shutil.rmtree(outdated.data)
        picture.rename(outdated.data)
        parquet = outdated.data / "parquet"
        shape = (
            len(list(parquet.glob("snapshots/*"))),
            (parquet / "current").readlink(),
            (parquet / ".current").exists(),
        )
        states.append(state(outdated))
        if (shape := (*shape, states[-1] == NEW)) not in recovered:
            recovered.add(shape)
            assert_recovers(outdated)
    assert states == [OLD] * states.count(OLD) + [NEW] * states.count(NEW)
    assert min(states.count(OLD), states.count(NEW)) >= 3


def test_builds_killed_one_after_another(outdated):
    for task in ("read_index", "resolve_lockfiles", "record_history", "check_snapshot"):
        assert subprocess.run([sys.executable, "-c", KILLED_AFTER, outdated.data, task]).returncode == -signal.SIGKILL
        assert state(outdated) == OLD
    assert_recovers(outdated)


def test_a_second_build_is_refused_and_harms_nothing(outdated):
    meanwhile = []
    with before_publishing(
        lambda: meanwhile.extend([cli("build", "--direct", "--data", outdated.data), state(outdated)])
    ):
        outdated.build()
    second, seen = meanwhile
    assert seen == OLD
    assert (second.returncode, "Another build is running" in second.stderr) == (1, True)
    assert state(outdated) == NEW


def test_a_reader_sees_each_state_whole(outdated):
    command = [sys.executable, "-c", READER, outdated.data / "warehouse.duckdb"]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as reader:
        assert reader.stdout.readline() == "1 1 0\n"
        for count in (1, 2):
            write_index(outdated.data / "raw", [release("old"), *(release(f"new{n}") for n in range(count))])
            outdated.build()
            assert reader.stdout.readline() == f"{count + 1} {count + 1} {count}\n"
    assert reader.returncode == 0


@pytest.fixture
def small_disk(tmp_path):
    (disk := tmp_path / "disk").mkdir()
    mount = ["mount", "-t", "tmpfs", "-o", "size=16m", "tmpfs", disk]
    if not shutil.which("mount") or subprocess.run(mount, capture_output=True).returncode:
        pytest.skip("mounting is not allowed")
    yield disk
    subprocess.run(["umount", "--lazy", disk], check=True)


def test_a_full_disk(outdated, small_disk):
    warehouse = Warehouse(shutil.move(outdated.data, small_disk / "data"))
    assert state(warehouse) == OLD
    catalog = (warehouse.data / "warehouse.duckdb").stat().st_size
    filler = small_disk / "filler"
    for room in (0, 80_000, catalog // 2 + 150_000, catalog + 200_000):
        filler.write_bytes(b"")
        filler.write_bytes(bytes(shutil.disk_usage(small_disk).free - room))
        with pytest.raises(CratehouseError, match="The disk is full"):
            warehouse.build()
        assert state(warehouse) == OLD
    filler.unlink()
    assert_recovers(warehouse)
