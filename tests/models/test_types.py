"""A table has the types and values of its query, whatever Parquet lacks and wherever the machine stands."""

import os

import duckdb
import pytest

from catalog_support import in_old_duckdb, needs_old_duckdb
from cratehouse.common import parquet_types
from cratehouse.common.database import open_database
from cratehouse.models import history
from cratehouse.models.sql_files import our_models
from cratehouse.warehouse.layout import parts
from support import ROOT, Warehouse, cli, in_process, release, write_index

CASES = ROOT / "tests/fixtures/cases"
VALUES = [
    "(SELECT sum(n) FROM (VALUES (9007199254740992), (1)) AS t(n))",
    "md5_number('leaf')",
    "'high'::ENUM('low', 'it''s', 'high')",
    "INTERVAL '-2 days'",
    "INTERVAL '1 month -1 microsecond'",
    "TIMETZ '10:00:00+02'",
    "'0101'::BIT",
    "repeat('9', 50)::BIGNUM",
    "[1, 2]::INTEGER[2]",
    "TIMESTAMP_S '2025-01-01 10:00:00'",
    "TIMESTAMP_MS '2025-01-01 10:00:00.123'",
    "NULL::HUGEINT",
    "255::UTINYINT",
    "65535::USMALLINT",
    "4294967295::UINTEGER",
    "18446744073709551615::UBIGINT",
]
NESTED = ["{}", "[{}]", "{{'a b': {}, 'c': NULL}}", "MAP {{'k': [{{'a': {}}}]}}"]


@pytest.mark.parametrize("nested", NESTED)
def test_a_table_and_its_history_keep_them(project, nested):
    values = ", ".join(f'{nested.format(value)} AS "Value {place}"' for place, value in enumerate(VALUES))
    shown = """SELECT typeof(COLUMNS('Value')), COLUMNS('Value')::VARCHAR FROM"""
    expected = open_database().execute(f"{shown} (SELECT {values})").fetchall()
    for other in (1, 1, 2):
        model = f"-- key: id\n-- history: true\nCREATE TABLE m AS SELECT 1 AS id, {other} AS other, {values}"
        assert project.build({"m.sql": model}) == {}
    assert project.rows(f"{shown} m") == expected
    assert project.rows(f"{shown} m_history") == expected * 2


def test_the_last_good_rows_of_a_view_keep_them(project):
    project.build({"m.sql": f"SELECT {VALUES[0]} AS n"})
    assert project.build({"m.sql": "SELECT nothing"}).keys() == {"m"}
    assert project.rows("SELECT n, typeof(n) FROM m") == [(9007199254740993, "HUGEINT")]


def test_a_history_that_held_a_sum_as_a_double_goes_on(project):
    for cast in ("::DOUBLE", ""):
        model = f"-- key: id\n-- history: true\nCREATE TABLE m AS SELECT 1 AS id, sum(7){cast} AS n"
        assert project.build({"m.sql": model}) == {}
    assert project.rows("SELECT n, typeof(n), valid_to FROM m_history") == [(7, "HUGEINT", None)]


@pytest.mark.parametrize("has_ended_rows", [False, True])
def test_a_history_with_files_of_unsigned_numbers_gains_no_false_change(project, monkeypatch, has_ended_rows):
    def build(*ids):
        query = f"SELECT unnest({list(ids)}) AS id, 18446744073709551615::UBIGINT AS n"
        assert project.build({"m.sql": f"-- key: id\n-- history: true\nCREATE TABLE m AS {query}"}) == {}

    # Every file counts as full, so that it stays beside the later ones.
    monkeypatch.setattr(history.History, "_is_unfilled", lambda _, row_count: row_count < 1)
    with monkeypatch.context() as earlier:
        earlier.setattr(parquet_types, "_STORED_AS", parquet_types._LACKING)
        build(1, *[0] * has_ended_rows)
        build(1)
    for ids in ((1, 2), (1, 3), (1, 3)):
        build(*ids)
    files = parts(project.published.path, "m_history")
    assert {str(duckdb.read_parquet(str(file)).types[1]) for file in files} == {"UBIGINT", "DECIMAL(20,0)"}
    periods = "SELECT id, hour(valid_from), hour(valid_to) FROM m_history WHERE n = 18446744073709551615 ORDER BY id"
    assert project.rows(periods) == [(0, 1, 2)] * has_ended_rows + [(1, 1, None), (2, 3, 4), (3, 4, None)]
    assert project.rows("SELECT DISTINCT typeof(n) FROM m_history") == [("UBIGINT",)]


@pytest.mark.parametrize(
    ("value", "remedy"),
    [
        ("170141183460469231731687303715884105727::HUGEINT", '`"odd"::VARCHAR`'),
        ("[170141183460469231731687303715884105727::HUGEINT]", '`"odd"::VARCHAR[]`'),
        ("union_value(a := 1)", '`"odd"::JSON`'),
        ("[(1, 2)]", '`"odd"::JSON`'),
        ("{'a': 1::VARIANT}", '`"odd"::JSON`'),
        ("'a' COLLATE NOCASE", "Move the COLLATE"),
    ],
)
def test_a_column_that_cannot_be_kept_is_named(project, value, remedy):
    error = project.build({"m.sql": f"CREATE TABLE m AS SELECT 1 AS plain, {value} AS odd"})["m"]
    assert "`odd`" in error
    assert remedy in error


def test_our_own_tables_lose_no_type(sample):
    for model in (model for model in our_models() if model.kind == "table"):
        types = [sample.rows(f"SELECT column_type FROM (DESCRIBE {each}\n)") for each in (model.name, model.query)]
        assert types[0] == types[1], model.name


@pytest.fixture(scope="module")
def case(tmp_path_factory):
    folder = CASES / "types-lost-in-parquet"
    return Warehouse(tmp_path_factory.mktemp("types") / "data").build(folder / "index", models=folder / "models")


ANSWERS = {
    "SELECT id = md5_number('leaf'), typeof(id) FROM ids": [(True, "UHUGEINT")],
    "SELECT id = md5_number('leaf'), typeof(id) FROM ids_history": [(True, "UHUGEINT")],
    "SELECT worst::VARCHAR, serious FROM worst": [("critical", 1)],
    "SELECT time_left::VARCHAR FROM slack": [("-2 days",)],
}


@pytest.mark.slow
def test_the_warehouse_and_its_export_give_the_values_of_the_queries(case, tmp_path):
    assert in_process("export", "warehouse", tmp_path / "all.duckdb", "--data", case.data).returncode == 0
    for each in (case, Warehouse(tmp_path / "all.duckdb")):
        assert {query: each.rows(query) for query in ANSWERS} == ANSWERS


@pytest.mark.slow
@needs_old_duckdb
def test_so_does_duckdb_1_4(case):
    assert in_old_duckdb(case.data / "warehouse.duckdb", ANSWERS) == ANSWERS


@pytest.mark.slow
def test_a_saved_result_loses_no_digit(case, tmp_path):
    query = "SELECT [9007199254740993::HUGEINT] AS sums, INTERVAL 1 MICROSECOND AS gap"
    assert in_process("sql", query, "-o", file := tmp_path / "saved.parquet", "--data", case.data).returncode == 0
    assert duckdb.sql(f"SELECT sums[1], gap::VARCHAR FROM '{file}'").fetchall() == [
        (9007199254740993, "00:00:00.000001")
    ]


def test_models_run_in_utc_and_in_the_gregorian_calendar(warehouse, tmp_path):
    folder = CASES / "model-time-zone"

    def run(zone, *arguments):
        done = cli(*arguments, "--data", warehouse.data, env=os.environ | {"TZ": zone, "LC_ALL": "th_TH.UTF-8"})
        assert done.returncode == 0, done.stderr
        return done.stdout

    run("Asia/Tokyo", "build", "--direct", folder / "index", "--models", folder / "models")
    # `date_diff` counts the hours that began, and one may begin during the build.
    assert warehouse.value("FROM ages") in (0, 1)
    run("America/Los_Angeles", "build", "--direct", write_index(tmp_path / "index", [release("leaf"), release("new")]))
    assert warehouse.rows("SELECT day::VARCHAR, valid_to FROM days_history") == [("2025-01-01", None)]
    assert "2025-01-01" in run("America/Los_Angeles", "preview", "--select", "days")
    query = "SELECT year(moment), hour(moment) FROM (SELECT TIMESTAMPTZ '2025-01-01 03:00:00+00' AS moment)"
    assert run("Asia/Tokyo", "sql", query, "--format", "csv").splitlines()[1] == "2025,3"
