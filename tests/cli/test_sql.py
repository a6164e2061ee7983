"""Parameters, saved results and locales."""

import csv
import json
import os
import resource
from datetime import datetime
from decimal import Decimal

import openpyxl
import pyarrow.parquet as pq
import pytest
from typer.testing import CliRunner

from cratehouse import CratehouseError
from cratehouse.cli import app
from support import cli

ENDINGS = ["parquet", "csv", "json", "xlsx"]
TEXTS = ["=1+1", "+1", "@SUM(A1)", "{=A1}", "007", "1.10", "2024-01-02", "https://example.invalid", "<r>&</r>", 'é,"\n']
ASCII = {"LC_ALL": "C", "PYTHONUTF8": "0", "PYTHONCOERCECLOCALE": "0"}


@pytest.fixture
def sql(sample, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return lambda *arguments: CliRunner().invoke(
        app, ["sql", "--data", str(sample.data), *arguments], catch_exceptions=False
    )


def saved_rows(path):
    if path.suffix == ".parquet":
        return pq.read_table(path).to_pylist()
    if path.suffix == ".xlsx":
        header, *rows = openpyxl.load_workbook(path, data_only=True).active.values
        return [dict(zip(header, row, strict=True)) for row in rows]
    with path.open(encoding="utf-8", newline="") as file:
        return json.load(file) if path.suffix == ".json" else list(csv.DictReader(file))


def test_a_parameter_is_a_value_and_never_sql(sql):
    query = "SELECT $a AS a; SELECT count(*) AS n FROM (FROM dependents($Name) LIMIT $most)"
    done = sql(query, "--format", "csv", "--param", "a='); --=", "--param", "name=serde", "--param", "most=1")
    assert done.stdout == "a\n'); --=\nn\n1\n"


def test_a_missing_parameter_is_named_before_anything_runs(sql):
    with pytest.raises(CratehouseError, match="--param b=VALUE"):
        sql("SELECT error('ran'); SELECT $b", "--param", "a=1")


@pytest.mark.parametrize(
    "options",
    [["--param", "a"], ["--param", "a=1", "--param", "A=2"], ["-o", "out.txt"], ["-o", "out.csv", "--format", "json"]],
)
def test_wrong_usage(sql, tmp_path, options):
    assert (sql("SELECT 1", *options).exit_code, list(tmp_path.iterdir())) == (2, [])


@pytest.mark.parametrize("ending", ENDINGS)
def test_saved_text_is_verbatim_and_in_order(sql, tmp_path, ending):
    query = 'SET threads = 2; SELECT unnest(from_json($texts, \'["VARCHAR"]\')) AS "=name" ORDER BY ALL;'
    done = sql(query, "--param", f"texts={json.dumps(TEXTS)}", "-o", f"it's.{ending}")
    assert (done.stdout, [path.name for path in tmp_path.iterdir()]) == ("", [f"it's.{ending}"])
    assert saved_rows(tmp_path / f"it's.{ending}") == [{"=name": text} for text in sorted(TEXTS)]


@pytest.mark.parametrize("ending", ENDINGS)
def test_no_rows_are_saved_too(sql, tmp_path, ending):
    sql("FROM crates LIMIT 0", "-o", f"out.{ending}")
    assert saved_rows(tmp_path / f"out.{ending}") == []


@pytest.mark.parametrize(
    ("ending", "expected"),
    [
        ("json", [2**64 + 1, 1.5, None, True, "2025-01-02 03:04:05", ["x"], None]),
        ("xlsx", [str(2**64 + 1), 1.5, "inf", True, datetime(2025, 1, 2, 3, 4, 5), "[x]", None]),
        (
            "parquet",
            [Decimal(2**64 + 1), Decimal("1.5"), float("inf"), True, datetime(2025, 1, 2, 3, 4, 5), ["x"], None],
        ),
    ],
)
def test_saved_values_lose_nothing(sql, tmp_path, ending, expected):
    query = f"SELECT {2**64 + 1}, 1.5, 'inf'::DOUBLE, true, TIMESTAMP '2025-01-02 03:04:05', ['x'], NULL::INT"
    sql(query, "-o", f"out.{ending}")
    assert [list(row.values()) for row in saved_rows(tmp_path / f"out.{ending}")] == [expected]


@pytest.mark.parametrize("ending", ENDINGS)
def test_a_query_that_fails_late_leaves_the_old_file(sql, tmp_path, ending):
    (tmp_path / f"out.{ending}").write_text("old")
    with pytest.raises(CratehouseError, match=r"^Invalid Input Error: late$"):
        sql("SELECT if(range < 1000000, range, error('late')) FROM range(1000001)", "-o", f"out.{ending}")
    assert [path.read_text() for path in tmp_path.iterdir()] == ["old"]


@pytest.mark.slow
@pytest.mark.parametrize("ending", ENDINGS)
def test_a_failed_write_leaves_the_old_file(sample, tmp_path, ending):
    (path := tmp_path / f"out.{ending}").write_text("old")
    done = cli(
        *("sql", "FROM dependencies", "-o", path, "--data", sample.data),
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (2000, 2000)),
    )
    assert (done.returncode, f"Cannot write {path}" in done.stderr, "Traceback" in done.stderr) == (1, True, False)
    assert [each.read_text() for each in tmp_path.iterdir()] == ["old"]


@pytest.mark.parametrize(
    ("query", "message"),
    [
        ("FROM range(1048576)", "holds 1,048,575 rows"),
        ("SELECT repeat('x', 32768) AS long", "`long` has 32,768 characters in row 1"),
        ("SET threads = 2", "no rows to save"),
    ],
)
def test_what_a_sheet_cannot_hold_is_refused(sql, tmp_path, query, message):
    with pytest.raises(CratehouseError, match=message):
        sql(query, "-o", "out.xlsx")
    assert list(tmp_path.iterdir()) == []


def test_a_long_table_keeps_its_order(sql):
    shown = sql("FROM range(300000) ORDER BY range % 2, range DESC").stdout.split()[2:]
    assert shown == [str(number) for number in range(299998, 279998, -2)]


@pytest.mark.slow
@pytest.mark.parametrize(
    ("arguments", "expected"),
    [
        (["sql", "SELECT chr(233) AS a"], "a\n─\né\n"),
        (["sql", "SELECT 'é' || $b AS a", "--param", "b=箱", "--format", "csv"], "a\né箱\n"),
        (["sql", "-", "--format", "json"], '[{"a":"é"}]\n'),
    ],
)
def test_an_ascii_locale(sample, arguments, expected):
    done = cli(*arguments, "--data", sample.data, env=os.environ | ASCII, input="SELECT 'é' AS a", encoding="utf-8")
    assert (done.stdout, done.stderr) == (expected, "")
