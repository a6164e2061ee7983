"""A damaged data folder gives no wrong row, and the next build repairs it or says what to do."""

import os
import shutil
import subprocess
from itertools import chain, product
from pathlib import Path

import duckdb
import pytest

from advisory_support import advisory, write_advisories
from cratehouse import CratehouseError, connect
from cratehouse.ingest.index import planning
from support import SAMPLE, Warehouse, dep, in_process, release, write_index

pytestmark = pytest.mark.slow

APP = release("app", "1.0.0", dep("journal", package="log", optional=True), features={"default": ["dep:journal"]})
FIRST = [APP, release("gone"), release("log"), release("zip"), release("zlib", links="z", rust_version="1.70")]
SECOND = [each for each in FIRST if each["name"] != "gone"]
THIRD = [*SECOND, release("log", "1.1.0")]
NEXT = [APP | {"yanked": True}, *THIRD[1:], release("zip", "2.0.0")]
EVENTS = ["deleted gone 1.0.0", "published log 1.1.0", "yanked app 1.0.0", "published zip 2.0.0"]


class Folder:
    """A warehouse with three snapshots, whose source has changed since the last."""

    def __init__(self, root):
        self.warehouse, self.backup = Warehouse(root / "data"), root / "backup"
        advisories = write_advisories(root / "advisories", advisory("RUSTSEC-2099-0001", "log"))
        for records in (FIRST, SECOND, THIRD):
            self.warehouse.load(*records, advisories=advisories)
        self.snapshot = (self.warehouse.data / "parquet/current").resolve()
        self.old = self.warehouse.tables(without=())
        self.rebuilt = Warehouse(root / "rebuilt").load(*NEXT, advisories=advisories).tables()
        write_index(root / "data-index", NEXT)
        subprocess.run(["cp", "-a", self.warehouse.data, self.backup], check=True)

    def reset(self):
        shutil.rmtree(self.warehouse.data)
        subprocess.run(["cp", "-a", self.backup, self.warehouse.data], check=True)
        return self

    def assert_only_a_query_of_the_damaged_table_fails(self, file):
        with connect(self.warehouse.data) as db:
            for table, rows in self.old.items():
                if file.parent == self.warehouse.data / "parquet/current" / table:
                    with pytest.raises(duckdb.Error, match=f"{table}/{file.name}"):
                        db.execute(f"FROM {table}").fetchall()
                else:
                    assert db.execute(f"FROM {table}").fetchall() == rows

    def assert_repaired(self):
        assert self.warehouse.build().tables() == self.rebuilt
        assert self.warehouse.events() == EVENTS
        assert self.warehouse.column("SELECT crate FROM removed_versions") == ["gone"]


@pytest.fixture(scope="module")
def built(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(planning, "PARTITION_SIZE", 400)
        yield Folder(tmp_path_factory.mktemp("damage"))


@pytest.fixture
def folder(built):
    return built.reset()


def delete(path):
    path.unlink()


def cut(path):
    os.truncate(path, path.stat().st_size // 2)


def flip(path):
    with path.open("r+b") as file:
        file.seek(8)
        file.write(b"\xff\xfe\xfd")


@pytest.mark.parametrize(
    ("harm", "pattern"),
    [
        (cut, "parquet/current/versions/part-00000.parquet"),
        (delete, "parquet/current/lockfiles/part-00001.parquet"),
        (cut, "parquet/current/crates/*"),
        (delete, "parquet/current/advisories/*"),
        (cut, "parquet/current/_internal/unreadable/*"),
        (delete, "parquet/current/_internal/units/*"),
        *product([delete, cut], ["parquet/current/_internal/records/part-00000.parquet"]),
        # None of these stands in for another, so one build repairs them all.
        *product([delete, cut], ["parquet/current/manifest.json parquet/snapshots/000002-*/manifest.json state/*"]),
        # Both names lead to one file.
        *product([delete], ["parquet/current/catalog-*", "warehouse.duckdb"]),
        (cut, "warehouse.duckdb"),
    ],
)
def test_each_kind_of_file_is_repaired(folder, harm, pattern, caplog):
    matches = [list(folder.warehouse.data.glob(each)) for each in pattern.split()]
    assert all(matches)
    files = list(chain(*matches))
    for file in files:
        harm(file)
    if harm is cut and files[0].suffix == ".duckdb":
        with pytest.raises(CratehouseError, match=r"(?s)Cannot open .*`cratehouse build` makes it again"):
            connect(folder.warehouse.data)
    else:
        folder.assert_only_a_query_of_the_damaged_table_fails(files[0])
    caplog.clear()
    folder.assert_repaired()
    assert files[0].suffix != ".parquet" or f"{files[0].parent.name}/{files[0].name}" in caplog.text


def test_a_deleted_link_and_a_stray_file_do_no_harm(folder):
    shutil.copy(folder.snapshot / "events/part-00000.parquet", folder.snapshot / "events/part-00000 copy.parquet")
    (folder.warehouse.data / "parquet/current").unlink()
    assert folder.warehouse.tables(without=()) == folder.old
    folder.assert_repaired()


def test_a_missing_part_fails_a_query_in_plain_duckdb_too(folder):
    (folder.snapshot / "versions/part-00001.parquet").unlink()
    with duckdb.connect(folder.warehouse.data / "warehouse.duckdb", read_only=True) as db:
        with pytest.raises(duckdb.IOException, match="part-00001"):
            db.execute("SELECT count(*) FROM versions").fetchall()
        assert db.execute("SELECT count(*) FROM crates").fetchall() == [(4,)]


def test_a_history_part_is_restored_from_an_older_snapshot(folder, caplog):
    (folder.snapshot / "removed_versions/part-00000.parquet").unlink()
    folder.assert_repaired()
    assert "restored from" in caplog.text


@pytest.mark.parametrize("harm", [delete, cut, flip])
def test_lost_history_needs_the_flag_and_keeps_what_older_snapshots_hold(folder, harm):
    harm(folder.snapshot / "events/part-00000.parquet")
    with pytest.raises(CratehouseError, match=r"events/part-00000.*--accept-history-loss"):
        folder.warehouse.build()
    assert folder.warehouse.build(accept_history_loss=True).tables() == folder.rebuilt
    assert folder.warehouse.events() == [EVENTS[0], *EVENTS[2:]]


def test_a_lost_snapshot_needs_the_flag(folder):
    shutil.rmtree(folder.snapshot)
    for use in (folder.warehouse.events, folder.warehouse.build):
        with pytest.raises(CratehouseError, match="--accept-history-loss"):
            use()
    assert folder.warehouse.build(accept_history_loss=True).tables() == folder.rebuilt
    assert sorted(folder.warehouse.events()) == sorted(EVENTS)


def test_without_records_and_the_tables_made_from_them_a_build_needs_the_flag(folder):
    for table in ("versions", "_internal/records"):
        cut(folder.snapshot / table / "part-00000.parquet")
    with pytest.raises(CratehouseError, match="--accept-history-loss"):
        folder.warehouse.build()
    assert folder.warehouse.build(accept_history_loss=True).tables() == folder.rebuilt
    assert folder.warehouse.events() == EVENTS[:2]


@pytest.mark.parametrize("records", [[APP | {"links": "z"}, *NEXT[1:]], NEXT[1:]], ids=["modified", "deleted"])
def test_lost_records_that_the_source_no_longer_has_stop_the_build_and_cost_no_event(folder, records):
    part, index = (
        folder.snapshot / "_internal/records/part-00000.parquet",
        folder.warehouse.data.with_name("data-index"),
    )
    backup = Path(shutil.copy(part, folder.backup.with_name("lost")))
    cut(part)
    try:
        write_index(index, records)
        with pytest.raises(CratehouseError, match=r"records/part-00000.*--accept-history-loss"):
            folder.warehouse.build()
        assert folder.warehouse.tables(without=()) == folder.old
        backup.rename(part)
        event = "modified app 1.0.0" if len(records) == len(NEXT) else "deleted app 1.0.0"
        assert folder.warehouse.build().events() == [*EVENTS[:2], event, EVENTS[3]]
    finally:
        write_index(index, NEXT)


def test_lost_records_of_real_releases_cause_no_event(warehouse):
    tables = warehouse.build(SAMPLE).tables()
    shutil.rmtree(warehouse.data / "parquet/current/_internal/records")
    assert (warehouse.build().tables(), warehouse.events()) == (tables, [])


def test_verify_finds_what_size_and_time_do_not_show(folder):
    def verify():
        return in_process("status", "--verify", "--data", folder.warehouse.data)

    assert "checksums are right" in verify().stdout
    part = folder.snapshot / "dependencies/part-00000.parquet"
    before = part.stat()
    flip(part)
    os.utime(part, ns=(before.st_atime_ns, before.st_mtime_ns))
    done = verify()
    assert (done.returncode, f"{part} has a wrong checksum" in done.stdout) == (1, True)
    part.unlink()
    folder.assert_repaired()
    assert verify().returncode == 0


def test_damage_is_repaired_when_no_source_changed_and_the_folder_was_moved(outdated, tmp_path):
    tables = outdated.build().tables(without=())
    cut(outdated.data / "parquet/current/versions/part-00000.parquet")
    outdated.data = outdated.data.rename(tmp_path / "moved")
    with pytest.raises(CratehouseError, match=r"damaged.*cratehouse build"):
        outdated.releases()
    assert outdated.build().tables(without=()) == tables


def test_a_catalog_that_names_an_older_snapshot_is_noticed(outdated):
    stale = (outdated.data / "warehouse.duckdb").read_bytes()
    outdated.build()
    (outdated.data / "warehouse.duckdb").write_bytes(stale)
    assert outdated.build().releases() == ["new 1.0.0", "old 1.0.0"]
