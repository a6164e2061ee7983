"""A model that the catalog cannot hold fails alone, in a build as in `preview`."""

import os
from pathlib import Path

import pytest

from cratehouse.builder.summary import PartlyFailed
from cratehouse.warehouse.manifest import Manifest
from support import ROOT, Warehouse, in_process, release, write_files

pytestmark = pytest.mark.slow

NEAREST = "FROM range(3) AS a JOIN range(3) AS b APPROX NEAREST 1 BY DISTANCE abs(a.range - b.range)"
BAD = {
    "nearest": (NEAREST, "says `CREATE TABLE`"),
    "nearest_macro": (f"CREATE MACRO nearest_macro() AS TABLE {NEAREST}", "says `CREATE TABLE`"),
    "solver_only": ("FROM temp.main.resolve('leaf')", "says `CREATE TABLE`"),
    "named": ("FROM memory.main.crates", "memory"),
    "nanoseconds": ("SELECT now()::TIMESTAMPTZ_NS AS moment", '`"moment"::TIMESTAMPTZ`'),
    "commented": ("-- A NUL: \0\nSELECT 1", ""),
    "memory.crates": ("CREATE OR REPLACE VIEW memory.crates AS SELECT 1", "without a schema"),
    "internal.sealed_crates": ("CREATE OR REPLACE VIEW internal.sealed_crates AS SELECT 1", "without a schema"),
    "internal.defined_by": ("CREATE MACRO internal.defined_by() AS 1", "so does Cratehouse"),
    "_internal": ("CREATE TABLE _internal AS SELECT error('no')", "so does Cratehouse"),
    "lower": ("CREATE MACRO lower(x) AS error('mine')", "DuckDB's own `lower`"),
    "home": ("FROM '~nobody-at-all/teams.csv'", "home directory"),
    "deep": ("SELECT " + " + ".join("1" * 900), ""),
    "by_yank": ((ROOT / "tests/fixtures/cases/model-pivot/models/by_yank.sql").read_text(), "Add `IN (...)`"),
}
GOOD = {
    "stored.sql": f"CREATE TABLE stored AS {NEAREST}",
    "pivoted.sql": "CREATE TABLE pivoted AS PIVOT versions ON yanked IN (false) USING count(*) GROUP BY crate",
    "solved.sql": "SELECT locked.crate FROM crates, resolve(crates.crate) AS locked",
}


@pytest.fixture(scope="module")
def built(tmp_path_factory):
    folder = tmp_path_factory.mktemp("rehearsal")
    files = {f"{name}.sql": text for name, (text, _) in BAD.items()} | {os.fsdecode(b"caf\xe9.sql"): "SELECT 1"}
    warehouse = Warehouse(folder / "data")
    with pytest.raises(PartlyFailed):
        warehouse.load(release("leaf"), models=write_files(folder / "models", files | GOOD))
    return warehouse


def test_our_tables_and_the_sound_models_are_published(built):
    assert built.rows("SELECT crate, (SELECT count(*) FROM stored) FROM crates") == [("leaf", 3)]
    assert built.rows("FROM pivoted, solved") == [("leaf", 1, "leaf")]
    assert built.column("SELECT crate FROM resolve('leaf')") == ["leaf"]


def test_each_failure_names_its_cause(built):
    failures = Manifest.load(built.data / "parquet/current").failures
    errors = {Path(each.file).stem: each.error for each in failures}
    assert "not UTF-8" in errors.pop("caf\\xe9")
    assert errors.keys() == BAD.keys()
    assert {name: error for name, error in errors.items() if BAD[name][1] not in error} == {}


def test_preview_fails_the_same_models(built):
    done = in_process("preview", "--data", built.data)
    assert f"{len(BAD) + 1} of {len(BAD) + 1 + len(GOOD)} models and tests failed" in done.stderr


def test_a_view_that_stops_binding_holds_back_no_reader_and_no_export(warehouse, tmp_path):
    """A file behind a URL is not copied into the snapshot."""
    rows = write_files(tmp_path, {"rows.csv": "n\n1\n"}) / "rows.csv"
    models = write_files(tmp_path / "models", {"outside.sql": f"FROM read_csv('file://{rows}')"})
    warehouse.load(release("leaf"), models=models)
    rows.unlink()
    moved = Warehouse(warehouse.data.rename(tmp_path / "moved"))
    assert moved.releases() == ["leaf 1.0.0"]
    for command in (["describe"], ["describe", "outside"]):
        in_process(*command, "--data", moved.data)
    done = in_process("export", "warehouse", tmp_path / "all.duckdb", "--private", "--data", moved.data)
    assert (done.returncode, "`outside` is left out" in done.stderr) == (0, True)
    assert Warehouse(tmp_path / "all.duckdb").releases() == ["leaf 1.0.0"]
