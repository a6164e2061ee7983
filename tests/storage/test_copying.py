"""`cratehouse copy`, with a data folder or a store on either side."""

import json
import shutil

import duckdb
import pytest

from bucket_support import Stored, empty_the_disk
from support import in_process, release, write_index

KINDS = [("folder", "store"), ("store", "folder"), ("store", "store"), ("folder", "folder")]


@pytest.fixture
def place(bucket, tmp_path):
    def named(kind, name):
        return Stored(f"{bucket.data}-{name}" if kind == "store" else tmp_path / name, tmp_path)

    return named


def copy(source, target):
    return in_process("copy", source.data, target.data)


def status(warehouse):
    return json.loads(in_process("status", "--format", "json", "--data", warehouse.data).stdout)


@pytest.mark.parametrize(("origin", "destination"), KINDS)
def test_a_copy_has_everything_and_can_be_built_on(place, inbox, origin, destination):
    source, target = place(origin, "source").watch(), place(destination, "target")
    source.advance(1)
    inbox.is_down = True
    target.summary = source.build().summary
    first = copy(source, target)
    assert first.returncode == 0, first.stderr
    assert target.tables(without=()) == source.tables(without=())
    for key in ("snapshot", "options", "last_build", "refused_messages"):
        assert status(target)[key] == status(source)[key]

    assert copy(source, target).stdout.endswith("Files copied: 0.\n")
    source.advance(2)
    source.build()
    counts = [int(done.stdout.split()[-1].rstrip(".")) for done in (first, copy(source, target))]
    assert 0 < counts[1] < counts[0]

    if origin == "folder":
        shutil.rmtree(source.data)
    empty_the_disk()
    inbox.is_down = False
    target.advance(3)
    assert target.build().events() == [f"published new{number} 1.0.0" for number in (1, 2, 3)]
    assert [message["message"].count("FLAW-") for message in inbox.take()] == [2, 1]


@pytest.mark.parametrize(("origin", "destination"), KINDS)
def test_a_copy_never_loses_the_history_of_its_target(place, origin, destination):
    def refusal(one, other):
        before = status(other)
        done = copy(one, other)
        assert (done.returncode, status(other)) == (1, before)
        return done.stderr

    source, target = place(origin, "source").load(release("old")), place(destination, "target")
    # This one has the same inputs, and may well be built in the same second.
    assert "holds another warehouse" in refusal(source, place(destination, "twin").load(release("old")))
    assert copy(source, target).returncode == 0
    target.build()
    later = status(target)["last_build"]
    assert (copy(source, target).returncode, status(target)["last_build"]) == (0, later)
    target.load(release("old"), release("theirs"))
    assert "holds a later state of this warehouse" in refusal(source, target)
    source.load(release("old"), release("ours")).load(release("old"), release("ours"), release("more"))
    assert "has had builds of its own" in refusal(source, target)


def test_a_backup_fills_in_what_a_store_has_lost(place):
    stored, backup = place("store", "stored").load(release("old")).load(release("new")), place("folder", "backup")
    copy(stored, backup)
    stored.objects.delete([stored.file_of("events"), "warehouse.duckdb"])
    assert copy(backup, stored).returncode == 0
    assert (status(stored)["damaged"], "warehouse.duckdb" in stored.names()) == ([], True)


@pytest.mark.parametrize("destination", ["store", "folder"])
def test_a_damaged_file_is_not_copied(place, destination):
    source, target = place("folder", "source").load(release("old")), place(destination, "target")
    [file] = source.data.glob("parquet/current/crates/*")
    file.write_bytes(bytes(file.stat().st_size))
    assert "has a wrong checksum" in copy(source, target).stderr
    assert in_process("sql", "SELECT 1", "--data", target.data).returncode == 1


def test_a_missing_source_is_an_error(place):
    for source in (place("store", "nothing"), place("folder", "nothing")):
        done = copy(source, place("folder", "target"))
        assert (done.returncode, "There is no warehouse" in done.stderr) == (1, True)


def test_a_copy_says_what_stays_behind(place):
    source = place("folder", "source")
    write_index(source.data / "raw", [release("old")])
    source.build().build(keep="30d")
    with duckdb.connect(source.data / "warehouse.duckdb") as db:
        db.execute("CREATE TABLE notes AS SELECT 1")
    said = copy(source, place("store", "target")).stderr
    assert all(part in said for part in ("not the 1 earlier", "in the catalog: notes", "are not copied: raw"))
