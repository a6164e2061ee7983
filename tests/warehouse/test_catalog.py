import shutil
import subprocess
import sys
from contextlib import contextmanager
from pathlib import Path

import duckdb
import polars as pl
import pytest

from cratehouse import CratehouseError, connect
from cratehouse.warehouse.manifest import FORMAT_VERSION
from support import Warehouse

BOTH = ["new 1.0.0", "old 1.0.0"]


@contextmanager
def other_process(catalog, statement="SELECT 1", read_only=False):
    """Holds the catalog open, and is then killed."""
    script = f"import duckdb; db = duckdb.connect({str(catalog)!r}, {read_only}).execute({statement!r}); input('\\n')"
    with subprocess.Popen([sys.executable, "-uc", script], stdin=subprocess.PIPE, stdout=subprocess.PIPE) as process:
        try:
            assert process.stdout.readline()
            yield
        finally:
            process.kill()


def test_duckdbs_own_shell_works_from_another_folder(sample, tmp_path):
    shell = shutil.which("duckdb", path=Path(sys.executable).parent) or "duckdb"
    query = "SELECT count(*), max(semver_matches('^0.9', version)) FROM versions"
    command = [shell, "-readonly", "-csv", "-noheader", sample.data / "warehouse.duckdb", query]
    assert subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, check=True).stdout.strip() == "47,true"


def test_parquet_files_are_plain_tables(sample):
    for table, count in sample.summary.row_counts.items():
        assert len(pl.read_parquet(sample.data / "parquet/current" / table / "*.parquet")) == count


def test_everything_is_described(sample):
    undescribed = """
        SELECT view_name FROM duckdb_views() WHERE NOT internal AND coalesce(comment, '') = ''
        UNION ALL SELECT function_name FROM duckdb_functions() WHERE NOT internal AND coalesce(comment, '') = ''
        UNION ALL SELECT table_name || '.' || column_name FROM duckdb_columns()
            WHERE NOT internal AND schema_name = 'main' AND coalesce(comment, '') = ''"""
    assert sample.column(undescribed) == []


def test_a_connection_is_read_only(sample):
    with connect(sample.data) as db, pytest.raises(duckdb.Error, match="read-only"):
        db.execute("DROP VIEW versions")


@pytest.mark.parametrize("carry", [shutil.move, shutil.copytree], ids=["moved", "copied, following links"])
def test_a_folder_works_in_a_new_place_on_its_own_files(outdated, tmp_path, carry):
    carried = Warehouse(Path(carry(outdated.data, tmp_path / "elsewhere")))
    assert carried.releases() == ["old 1.0.0"]
    assert str(carried.data) in carried.value("SELECT sql FROM duckdb_views() WHERE view_name = 'versions'")
    assert (carried.data / "parquet/current").resolve().is_relative_to(carried.data / "parquet/snapshots")
    assert carried.build().events() == ["published new 1.0.0"]


def test_a_deleted_or_ruined_catalog_is_made_again(outdated):
    catalog = outdated.data / "warehouse.duckdb"
    catalog.unlink()
    assert outdated.releases() == ["old 1.0.0"]
    catalog.unlink()
    catalog.write_text("not a database")
    assert outdated.releases() == ["old 1.0.0"]
    assert [path.read_text() for path in outdated.data.glob("warehouse.kept-*")] == ["not a database"]


def test_a_newer_format_is_refused(outdated):
    manifest = outdated.data / "parquet/current/manifest.json"
    manifest.write_text(manifest.read_text().replace(f'"format_version": {FORMAT_VERSION}', '"format_version": 99'))
    for use in (outdated.releases, outdated.build):
        with pytest.raises(CratehouseError, match="format version 99"):
            use()


def test_what_a_user_made_is_carried_over(outdated):
    with duckdb.connect(outdated.data / "warehouse.duckdb") as db:
        db.execute("""CREATE SCHEMA mine; CREATE TABLE mine.versions AS SELECT 7 AS n;
            CREATE VIEW names AS SELECT crate FROM versions; CREATE MACRO key_of(v) AS semver_key(v);
            CREATE MACRO every() AS TABLE FROM crates""")
    outdated.build()
    assert outdated.rows("FROM mine.versions") == [(7,)]
    assert outdated.column("FROM names") == outdated.column("SELECT crate FROM every()") == ["new", "old"]
    assert outdated.value("SELECT key_of('1.0.0') = semver_key('1.0.0')")
    assert list(outdated.data.glob("warehouse.kept-*")) == []


def test_a_users_table_under_one_of_our_names_is_kept_aside(outdated, caplog):
    with duckdb.connect(outdated.data / "warehouse.duckdb") as db:
        db.execute("DROP VIEW crates; CREATE TABLE crates AS SELECT 7")
    assert outdated.build().column("SELECT crate FROM crates") == ["new", "old"]
    [aside] = outdated.data.glob("warehouse.kept-*")
    with duckdb.connect(aside, read_only=True) as db:
        assert db.execute("FROM crates").fetchall() == [(7,)]
    assert aside.name in caplog.text


def test_a_writer_stops_publishing_and_its_leftover_log_is_replayed(outdated):
    with other_process(outdated.data / "warehouse.duckdb", "CREATE TABLE notes AS SELECT 7"):
        for use in (outdated.build, outdated.releases):
            with pytest.raises(CratehouseError, match="open for writing"):
                use()
    assert (outdated.data / "warehouse.duckdb.wal").exists()
    assert (outdated.value("FROM notes"), outdated.releases()) == (7, ["old 1.0.0"])
    outdated.build()
    assert (outdated.value("FROM notes"), outdated.releases()) == (7, BOTH)


def test_an_idle_writer_stops_publishing(outdated):
    with other_process(outdated.data / "warehouse.duckdb"), pytest.raises(CratehouseError, match="open for writing"):
        outdated.build()


def test_a_writer_in_the_building_process_stops_publishing(outdated):
    with duckdb.connect(outdated.data / "warehouse.duckdb") as db:
        with pytest.raises(CratehouseError, match="open for writing"):
            outdated.build()
        db.execute("CREATE TABLE notes AS SELECT 7")
    assert outdated.value("FROM notes") == 7


def test_a_log_that_cannot_be_replayed_does_not_block_the_catalog(outdated):
    (outdated.data / "warehouse.duckdb.wal").write_bytes(b"not a log" * 99)
    assert outdated.build().releases() == BOTH


def test_retention_keeps_three_snapshots_and_those_in_use(outdated):
    def numbers():
        return sorted(int(path.name[:6]) for path in (outdated.data / "parquet/snapshots").iterdir())

    def refresh():
        outdated.build(memory=f"{max(numbers())}GB")

    with other_process(outdated.data / "warehouse.duckdb", read_only=True):
        refresh()
        with connect(outdated.data) as own:
            for _ in range(3):
                refresh()
            assert numbers() == [1, 2, 3, 4, 5]
            assert own.execute("SELECT count(*) FROM versions").fetchall() == [(2,)]
        with connect(outdated.data, snapshot="1") as earlier:
            assert earlier.execute("SELECT crate FROM versions").fetchall() == [("old",)]
    refresh()
    assert numbers() == [4, 5, 6]
    with pytest.raises(CratehouseError, match=r"No snapshot 1 is retained\. There are: 000004"):
        connect(outdated.data, snapshot="1")
    moved = outdated.data.rename(outdated.data.with_name("moved"))
    with connect(moved, snapshot="4") as earlier:
        assert earlier.execute("SELECT count(*) FROM versions").fetchall() == [(2,)]
