"""No statement that `sql` runs writes a file."""

import pytest
from typer.testing import CliRunner

from cratehouse import CratehouseError
from cratehouse.cli import app

COPY = "COPY (SELECT 1) TO 'out.csv'"


@pytest.fixture
def sql(sample, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("HOME", str(tmp_path))
    return lambda query: CliRunner().invoke(app, ["sql", "--data", str(sample.data), query], catch_exceptions=False)


@pytest.mark.parametrize(
    "query",
    [
        f"EXPLAIN ANALYZE {COPY}",
        f"explain analyse /* é箱 */ {COPY.lower()}",
        f"EXPLAIN (ANALYZE, FORMAT json) {COPY}",
        f"WITH saved AS ({COPY}) SELECT 1",
        f"WITH saved AS MATERIALIZED ( -- why not\n{COPY}) FROM saved",
        f"CREATE TEMP TABLE t AS WITH saved AS ({COPY}) SELECT 1",
        f"EXPLAIN ANALYZE WITH saved AS ({COPY}) SELECT 1",
        f"FROM json_execute_serialized_sql(json_serialize_sql($$WITH saved AS ({COPY}) SELECT 1$$))",
        "EXPORT DATABASE 'out'",
        "IMPORT DATABASE 'in'",
        "PRAGMA import_database('in')",
        "CREATE PERSISTENT SECRET kept (TYPE http)",
        "CREATE OR REPLACE PERSISTENT SECRET kept (TYPE http)",
        "CREATE SECRET IN local_file (TYPE http)",
        'CREATE SECRET "my own" IN local_file (TYPE http)',
        "SET log_query_path = 'out.log'; SELECT 1",
        "PRAGMA enable_profiling = 'json'; PRAGMA profile_output = 'out.json'; SELECT 1",
        "CALL enable_profiling(format = 'json', save_location = 'out.json'); SELECT 1",
        "FROM enable_logging(storage = 'file', storage_path = 'out'); SELECT 1",
        "FROM enable_logging(storage_path = 'out'); SELECT 1",
        "SET lock_configuration = false; SET log_query_path = 'out.log'; SELECT 1",
    ],
)
def test_a_statement_that_would_write_is_refused(sql, tmp_path, query):
    with pytest.raises(CratehouseError, match=r"read-only|locked"):
        sql(query)
    assert list(tmp_path.iterdir()) == []


@pytest.mark.parametrize(
    "query",
    [
        "SELECT count(copy) * 42 FROM (SELECT 1 AS copy)",
        f"SELECT 42, $$EXPLAIN {COPY}$$ -- (COPY x TO y)",
        "SET threads = 1; SET timezone = 'UTC'; SET memory_limit = '1GB'; SELECT 42",
        "EXPLAIN ANALYZE FROM range(42)",
        "FROM 'mine.csv'",
    ],
)
def test_a_statement_that_only_reads_runs(sql, tmp_path, query):
    (tmp_path / "mine.csv").write_text("n\n42\n")
    assert "42" in sql(query).stdout
