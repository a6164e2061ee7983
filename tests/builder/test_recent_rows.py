"""What a refresh writes: new releases go to one file of recent rows, and only what changed is written again."""

import shutil

import polars as pl
import pytest

from catalog_support import as_text, in_old_duckdb, needs_old_duckdb
from cratehouse import CratehouseError
from cratehouse.ingest.index import planning, recent
from cratehouse.warehouse import manifest, replacing
from cratehouse.warehouse.layout import parts
from cratehouse.warehouse.schema.index import OF_RELEASES
from support import Warehouse, dep, in_process, internal_rows, release

FEATURES = {"default": ["std"], "std": ["log/std"]}
LOG = release("log", "1.0.0", features={"std": []})
OLD = [
    release("app", "1.0.0", dep("log", "^1"), features=FEATURES),
    LOG,
    release("net"),
    release("zip", "1.0.0", dep("net", "^1")),
]
NEW_APP, NEW_LOG = OLD[0] | {"vers": "1.1.0"}, LOG | {"vers": "1.1.0"}
QUESTIONS = ("dependents('log')", "feature_requests('log')", "lockfile_edges", "resolve('app')", "requirement_lag")


@pytest.fixture
def loaded(warehouse, monkeypatch):
    """Each crate has a partition of its own, which no later build splits or adds its recent releases to."""
    monkeypatch.setattr(planning, "RECENT_SHARE", 1)
    with monkeypatch.context() as patch:
        patch.setattr(planning, "PARTITION_SIZE", 1)
        return warehouse.load(*OLD)


def files(warehouse, table):
    return parts(warehouse.data / "parquet/current", table)


def written(warehouse, table):
    """The numbers of the table's files that it does not share with the snapshot before."""
    return [number for number, file in enumerate(files(warehouse, table)) if file.stat().st_nlink == 1]


def assert_equals_a_fresh_build(warehouse, records):
    fresh = Warehouse(warehouse.data.with_name("fresh")).load(*records)
    assert warehouse.tables() == fresh.tables()
    assert internal_rows(warehouse) == internal_rows(fresh)


def test_a_new_release_rewrites_no_partition_of_the_releases(loaded):
    loaded.load(*OLD, NEW_APP)
    assert [written(loaded, table.name) for table in OF_RELEASES] == [[4]] * 5
    assert [written(loaded, f"internal.{name}") for name in ("locked_edges", "uses")] == [[4], [4]]
    assert written(loaded, "lockfiles") == [0]
    assert_equals_a_fresh_build(loaded, [*OLD, NEW_APP])


def test_each_row_stands_once_in_its_folder_and_each_file_is_sorted(loaded):
    loaded.load(*OLD, NEW_LOG).load(*OLD, NEW_LOG, NEW_APP)
    for name, count in loaded.summary.row_counts.items():
        assert len(pl.read_parquet(loaded.data / "parquet/current" / name / "*.parquet")) == count, name
    assert pl.read_parquet(files(loaded, "versions")[4])["crate"].to_list() == ["app", "log"]
    assert loaded.summary.row_counts["versions"] == 6


def test_a_lockfile_that_is_solved_again_and_is_the_same_is_not_written(loaded):
    loaded.load(*OLD, release("net", "2.0.0"))
    assert loaded.summary.work["crates"] == 2
    assert written(loaded, "lockfiles") == [2]
    assert pl.read_parquet(files(loaded, "internal.searches")[4])["root"].unique().to_list() == ["net"]


def test_a_change_in_the_edges_alone_is_written(loaded):
    loaded.load(*OLD[:3], release("zip", "1.0.0", dep("net", ">=1")))
    assert loaded.column("SELECT req FROM lockfile_edges WHERE root = 'zip'") == [">=1"]


def test_yanking_or_deleting_a_recent_release_leaves_the_partitions_alone(loaded):
    loaded.load(*OLD, NEW_APP).load(*OLD, NEW_APP | {"yanked": True})
    assert written(loaded, "versions") == [4]
    assert loaded.column("SELECT version FROM dependents('log')") == ["1.0.0"]
    loaded.load(*OLD)
    assert (written(loaded, "versions"), len(files(loaded, "versions"))) == ([], 4)
    assert loaded.events() == ["published app 1.1.0", "yanked app 1.1.0", "deleted app 1.1.0"]
    assert_equals_a_fresh_build(loaded, OLD)


def test_a_deleted_crate_leaves_no_row_in_an_internal_table(loaded):
    loaded.load(*OLD[1:])
    assert loaded.rows("FROM dependents('log')") == []
    assert_equals_a_fresh_build(loaded, OLD[1:])


def test_a_small_partition_takes_a_new_release_in_at_once(warehouse):
    assert len(files(warehouse.load(*OLD).load(*OLD, NEW_APP), "versions")) == 1


def test_only_the_partition_that_has_gathered_enough_takes_its_recent_releases_in(loaded, monkeypatch):
    records = [*OLD, NEW_APP, NEW_LOG]
    loaded.load(*records)
    monkeypatch.setattr(planning, "RECENT_SHARE", 0.7)
    records += [LOG | {"vers": f"2.{minor}.0"} for minor in range(3)]
    loaded.load(*records)
    assert written(loaded, "versions") == [1, 4]
    assert pl.read_parquet(files(loaded, "versions")[4])["crate"].to_list() == ["app"]
    assert_equals_a_fresh_build(loaded, records)


def test_internal_tables_are_written_again_when_many_crates_have_changed(loaded, monkeypatch):
    monkeypatch.setattr(replacing, "MOST_CRATES", 1)
    records = [*OLD, NEW_APP, release("zip", "1.1.0")]
    loaded.load(*records[:-1]).load(*records)
    assert [len(files(loaded, f"internal.{name}")) for name in ("locked_edges", "default_dependencies")] == [4, 1]
    assert_equals_a_fresh_build(loaded, records)


def test_a_recent_release_that_repeats_a_row_of_its_partition_is_not_published(loaded, monkeypatch):
    write = recent.write_parts

    def with_the_old_version(tables, *rest):
        write(tables | {"versions": tables["versions"].with_columns(version=pl.lit("1.0.0"))}, *rest)

    monkeypatch.setattr(recent, "write_parts", with_the_old_version)
    with pytest.raises(CratehouseError, match=r"`versions` failed a check: .* crate = app, version = 1.0.0"):
        loaded.load(*OLD, NEW_APP)


@pytest.mark.parametrize("table", ["internal.records", "versions", "internal.locked_edges"])
def test_a_lost_file_of_recent_rows_is_made_again_and_costs_no_event(loaded, table):
    files(loaded.load(*OLD, NEW_APP), table)[4].unlink()
    records = [*OLD, NEW_APP | {"yanked": True}, NEW_LOG]
    assert loaded.load(*records).events() == ["published app 1.1.0", "yanked app 1.1.0", "published log 1.1.0"]
    assert_equals_a_fresh_build(loaded, records)


def test_an_export_of_the_index_has_the_recent_releases(loaded, tmp_path):
    loaded.load(*OLD, NEW_APP)
    in_process("export", "index", tmp_path / "out", "--data", loaded.data)
    assert Warehouse(tmp_path / "again").build(tmp_path / "out").releases() == sorted(loaded.releases())


@pytest.mark.parametrize("solves_again", [False, True])
def test_an_upgrade_keeps_the_recent_rows(loaded, monkeypatch, solves_again):
    from cratehouse.upgrading import derived

    before = loaded.load(*OLD, NEW_APP).tables(), internal_rows(loaded)
    snapshot = (loaded.data / "parquet/current").resolve()
    old = manifest.Manifest.load(snapshot)
    old.shipped = "another"
    old.save(snapshot)
    monkeypatch.setattr(derived, "_has_todays_lockfiles", lambda entries: not solves_again)
    assert (loaded.tables(), internal_rows(loaded)) == before
    assert len(files(loaded, "internal.locked_edges")) == 4 + (not solves_again)


def test_a_store_gives_the_recent_rows(loaded, tmp_path):
    loaded.load(*OLD, NEW_APP, NEW_LOG)
    in_process("copy", loaded.data, url := (tmp_path / "store").as_uri())
    shutil.rmtree(loaded.data)
    found = in_process("sql", "SELECT crate, version FROM resolve('app', '1.1.0')", "--format", "csv", "--data", url)
    assert found.stdout.split() == ["crate,version", "app,1.1.0", "log,1.1.0"]
    found = in_process("sql", "SELECT crate, version FROM dependents('log')", "--format", "csv", "--data", url)
    assert found.stdout.split() == ["crate,version", "app,1.1.0"]


@needs_old_duckdb
def test_an_old_duckdb_reads_the_recent_rows(loaded):
    loaded.load(*OLD, NEW_APP, NEW_LOG)
    queries = list(map(as_text, QUESTIONS))
    assert in_old_duckdb(loaded.data / "warehouse.duckdb", queries) == {query: loaded.rows(query) for query in queries}
