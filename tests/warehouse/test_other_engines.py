"""Other engines take the Parquet files as they are, and the catalog keeps the types that those engines lack."""

import re

import duckdb
import pyarrow.parquet as pq
import pytest
from msgspec.structs import replace

from catalog_support import full_warehouse
from cratehouse import connect
from cratehouse.common import parquet_types
from cratehouse.warehouse.layout import parts
from cratehouse.warehouse.manifest import Manifest
from cratehouse.warehouse.schema.index import VERSIONS
from iceberg_support import local_catalog, register
from released import LISTINGS
from stored_folder import unpack
from support import Warehouse, dep, in_process, release, write_files, write_index

pytestmark = pytest.mark.slow

LARGEST = 2**64 - 1
HUGE = release("huge", f"{LARGEST}.{LARGEST}.{LARGEST}", v=2**32 - 1)
NUMBERS = "crate, version, major, minor, patch, schema_version"
MODELS = {
    "numbers.sql": f"""-- key: crate, version
-- history: true
CREATE TABLE numbers AS
SELECT {NUMBERS}, [major] AS listed, {{'byte': 255::UTINYINT, 'word': 65535::USMALLINT}} AS small FROM versions"""
}
TYPES = "SELECT DISTINCT typeof(COLUMNS('^(major|minor|patch|schema_version)$')) FROM"
UNSIGNED = [("UBIGINT", "UBIGINT", "UBIGINT", "UINTEGER")]
# The types that both Iceberg and Delta have, as DuckDB names them.
SHARED_TYPES = {"boolean", "smallint", "integer", "bigint", "double", "decimal", "varchar", "date", "timestamp"}
SHARED_TYPES |= {"list", "struct"}


@pytest.fixture(scope="module")
def full(tmp_path_factory):
    folder = tmp_path_factory.mktemp("engines")
    warehouse = full_warehouse(folder)
    write_files(folder / "index", {"hu/ge/huge": (write_index(folder / "more", [HUGE]) / "hu/ge/huge").read_text()})
    write_files(folder / "index", {"broken": "not a record"})
    return warehouse.build(models=write_files(folder / "models", MODELS))


def public_files(warehouse):
    """Lists the Parquet files of each public table, by its name."""
    snapshot = (warehouse.data / "parquet/current").resolve()
    return {name: parts(snapshot, name) for name in Manifest.load(snapshot).row_counts}


def statistics(file):
    """Lists each column of a Parquet file with its least value, its greatest value and its number of NULLs."""
    query = "SELECT path_in_schema, stats_min_value, stats_max_value, stats_null_count FROM parquet_metadata(?)"
    return duckdb.execute(query, [str(file)]).fetchall()


def assert_registers(warehouse, name, catalog):
    """Asserts that Iceberg gives the columns and rows that the warehouse's own catalog gives."""
    found = register(name, public_files(warehouse)[name], catalog).scan().to_arrow()
    with connect(warehouse.data) as db:
        expected = db.sql(f"FROM {name} ORDER BY ALL")
        assert found.column_names == expected.columns, name
        assert db.from_arrow(found).order("ALL").fetchall() == expected.fetchall(), name


def test_every_public_table_registers_with_iceberg_and_reads_back_equal(full, tmp_path):
    catalog, counts = local_catalog(tmp_path), full.summary.row_counts
    assert {"versions", "crates_history", "numbers", "numbers_history"} <= counts.keys()
    assert [name for name, count in counts.items() if not count] == []
    for name in counts:
        assert_registers(full, name, catalog)


def test_iceberg_finds_the_largest_version_by_its_number(full, tmp_path):
    versions = register("versions", public_files(full)["versions"], local_catalog(tmp_path))
    [row] = versions.scan("schema_version > 2").to_arrow().to_pylist()
    assert [row[name] for name in NUMBERS.split(", ")] == ["huge", HUGE["vers"], LARGEST, LARGEST, LARGEST, 2**32 - 1]


def test_the_files_hold_only_types_that_iceberg_and_delta_have(full):
    for name, files in public_files(full).items():
        for file in files:
            types = duckdb.read_parquet(str(file)).types
            assert {inner.id for each in types for inner in parquet_types.types_within(each)} <= SHARED_TYPES, name


def test_every_column_of_a_public_table_has_statistics(full):
    for name, files in public_files(full).items():
        for metadata in map(pq.read_metadata, files):
            groups = map(metadata.row_group, range(metadata.num_row_groups))
            for column in (group.column(place) for group in groups for place in range(group.num_columns)):
                assert column.is_stats_set, (name, column.path_in_schema)
                assert column.statistics.has_min_max or not column.statistics.num_values, (name, column.path_in_schema)


def test_a_refresh_writes_the_statistics_of_a_rebuild(warehouse, tmp_path):
    kept = release("app", "1.0.0", dep("log"), dep("rand"), features={"all": ["log/std"]})
    warehouse.load(kept, release("tool", "1.0.0", dep("anyhow"), dep("zip")))
    warehouse.load(kept, changed := release("tool", "1.0.0", dep("serde", features=["derive"])))
    refreshed, rebuilt = map(public_files, (warehouse, Warehouse(tmp_path / "rebuilt").load(kept, changed)))
    for name in ("dependencies", "features", "feature_values", "lockfiles", "resolutions"):
        assert statistics(*refreshed[name]) == statistics(*rebuilt[name]), name
    assert ("dependency", "log", "serde", 0) in statistics(*refreshed["dependencies"])
    assert refreshed["versions"][0].read_bytes() == rebuilt["versions"][0].read_bytes()


def test_the_catalog_and_its_exports_keep_the_unsigned_types(full, tmp_path):
    exported, saved = tmp_path / "all.duckdb", tmp_path / "saved.parquet"
    assert in_process("export", "warehouse", exported, "--private", "--data", full.data).returncode == 0
    assert in_process("sql", "FROM versions", "-o", saved, "--data", full.data).returncode == 0
    assert duckdb.sql(f"{TYPES} '{saved}'").fetchall() == UNSIGNED
    for warehouse in (full, Warehouse(exported)):
        for table in ("versions", "numbers", "numbers_history"):
            assert warehouse.rows(f"{TYPES} {table}") == UNSIGNED
            assert warehouse.column(f"SELECT crate FROM {table} WHERE major = {LARGEST}") == ["huge"]
    snapshot = (full.data / "parquet/current").resolve()
    assert VERSIONS.read(snapshot).schema == VERSIONS.scan(snapshot).collect_schema() == VERSIONS.empty().schema


def test_the_solver_tells_the_largest_versions_apart(warehouse):
    versions = [f"{LARGEST - 1}.0.0", f"{LARGEST}.0.0"]
    needs = [dep(f"huge{place}", f"={version}", package="huge") for place, version in enumerate(versions)]
    warehouse.load(release("app", "1.0.0", *needs), *(release("huge", version) for version in versions))
    for source in ("lockfiles WHERE root = 'app' AND", "resolve('app') WHERE"):
        assert warehouse.column(f"SELECT version FROM {source} crate = 'huge' ORDER BY ALL") == versions


@pytest.mark.parametrize("commit", sorted(listing.stem for listing in LISTINGS.glob("*.txt")))
def test_an_upgraded_folder_registers(commit, tmp_path):
    warehouse, catalog = unpack(commit, tmp_path), local_catalog(tmp_path / "iceberg")
    assert warehouse.rows(f"{TYPES} versions") == UNSIGNED
    for name, files in public_files(warehouse).items():
        assert not re.search(r"\buint", str(pq.read_schema(files[0]).types)), name
        assert_registers(warehouse, name, catalog)


@pytest.mark.parametrize("upgraded_by", ["a reader", "a build"])
def test_an_upgrade_stores_a_users_history_in_signed_types(warehouse, tmp_path, monkeypatch, upgraded_by):
    with monkeypatch.context() as earlier:
        earlier.setattr(parquet_types, "_STORED_AS", parquet_types._LACKING)
        warehouse.load(HUGE, release("old"), models=write_files(tmp_path / "models", MODELS))
        warehouse.load(HUGE, release("old", v=2))
    before, snapshot = warehouse.rows("FROM numbers_history ORDER BY ALL"), warehouse.data / "parquet/current"
    assert "uint64" in str(pq.read_schema(public_files(warehouse)["numbers_history"][0]))
    replace(Manifest.load(snapshot), shipped="an earlier release").save(snapshot)
    if upgraded_by == "a build":
        warehouse.build()
    assert warehouse.rows("FROM numbers_history ORDER BY ALL") == before
    for name in ("numbers", "numbers_history"):
        assert warehouse.rows(f"{TYPES} {name}") == UNSIGNED
        assert_registers(warehouse, name, local_catalog(tmp_path / "iceberg"))
