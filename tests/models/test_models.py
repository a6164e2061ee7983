"""The user's own models, and the checks that guard every table."""

import shutil
from pathlib import Path

import duckdb
import pytest

from advisory_support import advisory, write_advisories
from cratehouse import CratehouseError
from cratehouse.common import shipped
from cratehouse.models.checks import check_tables
from cratehouse.models.runner import Modelled, all_models
from cratehouse.warehouse.layout import new_part
from cratehouse.warehouse.manifest import Entry
from cratehouse.warehouse.staging import Staging
from support import SAMPLE, Warehouse, release, write_files

pytestmark = pytest.mark.slow

MODELS = {
    "a_last.sql": "WITH counted AS (FROM counted WHERE n > 10) SELECT twice(max(n)) FROM counted; -- done",
    "deep/counted.sql": "\ufeff-- One row per crate.\r\n-- key: crate\r\n-- references: (crate) -> crates (crate)\r\n"
    "-- column n: Its releases.\r\n"
    "CREATE OR REPLACE TABLE counted AS SELECT crate, count(*) AS n FROM versions GROUP BY ALL;",
    "twice.sql": "CREATE MACRO twice(x) AS 2 * x".encode("utf-16"),
    "count.sql": "SELECT count(*) FROM crates",
    "sizes.sql": "-- key: Size, parts\nCREATE TABLE sizes AS "
    "SELECT unnest(['small', 'large'])::ENUM ('small', 'large') AS size, [1, 2] AS parts",
    "uncommitted.sql": "CREATE TABLE uncommitted AS SELECT 1 AS one",
    "notes.txt": "not a model",
}


@pytest.fixture(scope="module")
def modelled(tmp_path_factory):
    root = tmp_path_factory.mktemp("models")
    return Warehouse(root / "data").build(SAMPLE, models=write_files(root / "models", MODELS))


def test_models_are_built_in_dependency_order_and_described(modelled):
    assert (modelled.value("FROM a_last"), modelled.value("FROM count")) == (36, 5)
    assert modelled.summary.row_counts.items() >= {"counted": 5, "sizes": 2, "uncommitted": 1}.items()
    assert modelled.value("SELECT comment FROM duckdb_views() WHERE view_name = 'counted'") == "One row per crate."
    assert (
        modelled.value("SELECT comment FROM duckdb_columns() WHERE table_name = 'counted' AND column_name = 'n'")
        == "Its releases."
    )


@pytest.mark.parametrize(
    ("files", "message"),
    [
        ({"bad.sql": "SELEC 1"}, r"bad\.sql.*syntax"),
        ({"bad.sql": "DROP VIEW versions"}, r"bad\.sql is not one query"),
        ({"bad.sql": "SELECT 1; SELECT 2"}, r"bad\.sql must hold exactly one"),
        ({"bad.sql": "-- nothing"}, r"bad\.sql must hold exactly one"),
        ({"bad.sql": b"SELECT '\xe9'"}, r"bad\.sql is not UTF-8"),
        ({"bad.sql": 'CREATE TABLE "a/b" AS SELECT 1'}, r"bad\.sql"),
        ({"versions.sql": "SELECT 1"}, r"versions\.sql makes `versions`"),
        ({"a.sql": "FROM b", "b.sql": "FROM a"}, r"circle: .*a\.sql"),
        ({}, "does not exist"),
    ],
)
def test_a_model_that_cannot_be_read_is_named(tmp_path, files, message):
    with pytest.raises(CratehouseError, match=message):
        all_models(write_files(tmp_path / "models", files))


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("SELECT nothing FROM versions", r"(?s)bad\.sql failed.*nothing"),
        ("-- key: crate\nCREATE TABLE bad AS FROM versions", r"`bad` failed a check: its key \(crate\)"),
    ],
)
def test_a_failing_model_publishes_nothing(modelled, tmp_path, text, message):
    with pytest.raises(CratehouseError, match=message):
        modelled.build(models=write_files(tmp_path, {"bad.sql": text}))
    assert modelled.value("FROM a_last") == 36


@pytest.mark.parametrize("partitioned", [set(), {"child", "parent"}], ids=["whole", "by part"])
@pytest.mark.parametrize(
    ("rows", "reference", "message"),
    [
        ("(1, 'a'), (2, 'a'), (3, NULL)", "(name) -> parent (id)", None),
        ("(1, 'a'), (1, 'a')", "(name) -> parent (id)", r"its key \(n\).* at \(1,\)"),
        ("('b', 'a'), ('a', 'a'), ('c', 'a')", "(name) -> parent (id)", None),
        ("('b', 'a'), ('a', 'a'), ('b', 'a')", "(name) -> parent (id)", r"its key \(n\).* at \('b',\)"),
        ("('a', 'a'), (NULL, 'a')", "(name) -> parent (id)", r"its key \(n\).* at \(None,\)"),
        ("(NULL::INTEGER, 'a')", "(name) -> parent (id)", r"its key \(n\).* at \(None,\)"),
        ("(1, 'a'), (2, 'z')", "(name) -> parent (id)", r"is broken, at \('z',\)"),
        ("(1, 'a')", "name references parent", "Write it as"),
        ("(1, 'a')", "(name) -> absent (id)", "cannot be checked"),
    ],
)
def test_checks(tmp_path, partitioned, rows, reference, message):
    with duckdb.connect() as db:
        for table, query in {"parent": "SELECT 'a' AS id", "child": f"FROM (VALUES {rows}) AS given(n, name)"}.items():
            db.execute(f"CREATE VIEW {table} AS {query}").table(table).write_parquet(str(new_part(tmp_path, table)))
        staging = Staging(tmp_path, tmp_path, 10**9)
        child = Entry("child", "table", "", columns={"name": ""}, key=("n",), references=(reference,))
        entries = [child, Entry("parent", "table", "", columns={"id": ""})]
        modelled = Modelled([], entries, {"child": {0}, "parent": set()}, partitioned)
        if message:
            with pytest.raises(CratehouseError, match=message):
                check_tables(db, staging, modelled)
        else:
            assert check_tables(db, staging, modelled) == 2


def test_a_table_that_is_passed_as_a_text_is_an_input_and_a_crates_name_is_not(tmp_path):
    files = {
        "a.sql": "FROM query_table('y')",
        "b.sql": "FROM first_row('z')",
        "first_row.sql": "CREATE MACRO first_row(source) AS TABLE FROM query_table(source) LIMIT 1",
        "y.sql": "FROM resolve('a')",
        "z.sql": "FROM resolve('b')",
    }
    order = [model.name for model in all_models(write_files(tmp_path, files))]
    assert order.index("y") < order.index("a")
    assert order.index("z") < order.index("b")


def test_a_partitioned_model_is_built_again_when_an_input_that_is_not_partitioned_changes(tmp_path, monkeypatch):
    model = (
        "-- partitioned: true\nCREATE TABLE advised AS "
        "SELECT crate, version FROM versions WHERE crate IN (SELECT crate FROM advisories)"
    )
    ours = write_files(Path(shutil.copytree(shipped.SQL, tmp_path / "sql")), {"advised.sql": model})
    monkeypatch.setattr(shipped, "SQL", ours)
    warehouse = Warehouse(tmp_path / "data")
    for crate in ("a", "b"):
        advisories = write_advisories(tmp_path / "advisories", advisory("RUSTSEC-2099-0001", crate))
        warehouse.load(release("a"), release("b"), advisories=advisories)
        assert warehouse.column("SELECT crate FROM advised") == [crate]
