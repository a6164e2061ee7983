import csv
import io
import json
import os
import re
import subprocess
import sys
from importlib import metadata

import pytest
from typer.main import get_command
from typer.testing import CliRunner

from cratehouse import CratehouseError
from cratehouse.cli import app
from support import SAMPLE, cli, in_process

pytestmark = pytest.mark.slow

ESCAPES = "SELECT e'a\\x1b[2J\\n' || chr(155) || chr(8238) || '[red]' AS \"b\x07\""


@pytest.fixture
def sql(sample):
    def run(*arguments, **options):
        done = CliRunner().invoke(
            app, ["sql", "--data", str(sample.data), *arguments], catch_exceptions=False, **options
        )
        assert done.exit_code == 0, done.output
        return done.stdout

    return run


def test_table(sql):
    assert sql("FROM (VALUES ('箱', 5), (NULL, 1000)) AS t(name, n)").splitlines() == [
        "name     n",
        "────  ────",
        "箱       5",
        "NULL  1000",
    ]


def test_csv(sql):
    query = """SELECT 'a,"b"' || chr(10) AS x, 'c' || chr(13) AS x, NULL AS y, 18446744073709551615::UBIGINT AS z"""
    rows = list(csv.reader(io.StringIO(sql(query, "--format", "csv"), newline="")))
    assert rows == [["x", "x", "y", "z"], ['a,"b"\n', "c\r", "", "18446744073709551615"]]


def test_json(sql):
    query = """SELECT 1 AS a, 2 AS a, ['x'] AS "it's", NULL AS b, 'nan'::DOUBLE AS c,
        TIMESTAMP '2025-01-02 03:04:05' AS d, true AS e, 18446744073709551615::UBIGINT AS f, sum(3) AS g, 1.50 AS h"""
    assert json.loads(sql(query, "--format", "json")) == [
        {
            "a": 1,
            "a_1": 2,
            "it's": ["x"],
            "b": None,
            "c": None,
            "d": "2025-01-02 03:04:05",
            "e": True,
            "f": 2**64 - 1,
            "g": 3,
            "h": 1.5,
        }
    ]


def test_no_rows_and_many_rows(sql):
    assert sql("SELECT 1 AS a LIMIT 0", "--format", "json") == "[]\n"
    assert sql("SELECT 1 AS a LIMIT 0", "--format", "csv") == "a\n"
    assert [row["range"] for row in json.loads(sql("FROM range(25000)", "--format", "json"))] == list(range(25000))
    assert len(sql("FROM range(25000)", "--format", "csv").splitlines()) == 25001
    assert len(sql("FROM range(25000)").splitlines()) == 10002


@pytest.mark.parametrize(
    ("query", "expected"),
    [
        ("DESCRIBE versions", "crate_url"),
        ("SUMMARIZE crates", "cubecl-ir"),
        ("SHOW TABLES", "requirements"),
        ("PRAGMA table_info('crates')", "default_version"),
        ("CALL range(3)", "2"),
        ("PIVOT (SELECT kind FROM dependencies) ON kind", "normal"),
        ("SET VARIABLE x = 41; CREATE TEMP TABLE t AS SELECT getvariable('x') + 1; FROM t", "42"),
        ("EXPLAIN FROM versions", "─╮\n"),
    ],
)
def test_other_statements(sql, query, expected):
    assert expected in sql(query)


def test_a_query_from_a_file_or_standard_input(sql, tmp_path):
    (tmp_path / "query.sql").write_text("SELECT 'é' AS a;\r\n", encoding="utf-16")
    assert sql("-f", str(tmp_path / "query.sql")) == sql("-", input="SELECT 'é' AS a") == "a\n─\né\n"


def test_escapes_are_shown_as_text(sql):
    assert sql(ESCAPES).splitlines()[::2] == ["b\\x07", "a\\x1b[2J\\n\\x9b\\u202e[red]"]
    text = sql(ESCAPES, "--format", "json")
    assert text.strip().isprintable()
    assert json.loads(text) == [{"b\x07": "a\x1b[2J\n\x9b\u202e[red]"}]


def test_csv_shows_escapes_as_text_on_a_terminal(sample):
    screen, terminal = os.openpty()
    command = [sys.executable, "-m", "cratehouse", "sql", ESCAPES, "--format", "csv", "--data", sample.data]
    subprocess.run(command, stdout=terminal, check=True)
    os.close(terminal)
    with os.fdopen(screen, "rb") as shown:
        assert shown.readline() + shown.readline() == b"b\\x07\r\na\\x1b[2J\\n\\x9b\\u202e[red]\r\n"


@pytest.mark.parametrize("query", ["COPY crates TO '{}'", "ATTACH '{}'", "DROP VIEW crates", "CREATE TABLE t (a INT)"])
def test_sql_does_not_write(sql, tmp_path, query):
    with pytest.raises(CratehouseError, match="read-only"):
        sql(query.format(tmp_path / "out"))
    assert list(tmp_path.iterdir()) == []


@pytest.mark.parametrize(
    "arguments",
    [["sql"], ["sql", ""], ["sql", "FROM x", "--format", "xml"], ["build", "--memory", "much"], ["nothing"]],
)
def test_wrong_usage_exits_2(sample, arguments):
    assert CliRunner().invoke(app, arguments, env={"CRATEHOUSE_DATA": str(sample.data)}).exit_code == 2


def test_a_failure_exits_1_with_a_plain_message(sample):
    done = cli("sql", "SELECT error(e'no\\x1b[2J')", "--data", sample.data)
    assert (done.returncode, done.stdout, done.stderr) == (1, "", "error: Invalid Input Error: no\\x1b[2J\n")


def test_version_and_shell_completion():
    assert cli("--version").stdout == f"cratehouse {metadata.version('cratehouse')}\n"
    typed = {"_CRATEHOUSE_COMPLETE": "complete_bash", "COMP_WORDS": "cratehouse build --adv", "COMP_CWORD": "2"}
    assert cli(env=os.environ | typed).stdout.split() == ["--advisories"]


def command_lines(command, words=()):
    yield words
    for name, below in getattr(command, "commands", {}).items():
        yield from command_lines(below, (*words, name))


@pytest.mark.parametrize("words", list(command_lines(get_command(app))), ids=" ".join)
def test_help_describes_every_parameter_and_shows_no_python_type(words):
    command = get_command(app)
    for word in words:
        command = command.commands[word]
    done = CliRunner().invoke(app, [*words, "--help"])
    assert done.exit_code == 0
    # Angle brackets stand only around choices, as in `<table|json>`.
    assert [shown for shown in re.findall(r"<\w[^>]*>", done.stdout) if not re.fullmatch(r"<\w+(\|\w+)+>", shown)] == []
    for parameter in command.params:
        assert "".join(parameter.help.split()) in "".join(done.stdout.split())


def test_no_warehouse(tmp_path):
    done = cli("sql", "SELECT 1", cwd=tmp_path)
    assert (done.returncode, "Run `cratehouse build`" in done.stderr, list(tmp_path.iterdir())) == (1, True, [])


def test_a_data_folder_that_duckdb_cannot_use_is_refused(tmp_path):
    with pytest.raises(CratehouseError, match="Choose another data folder"):
        CliRunner().invoke(app, ["build", "--direct", "--data", str(tmp_path / "why?")], catch_exceptions=False)


@pytest.mark.parametrize("arguments", [["--help"], ["sql", "FROM crates"]])
def test_light_commands_import_nothing_heavy(sample, arguments):
    done = cli(*arguments, env=os.environ | {"PYTHONPROFILEIMPORTTIME": "1", "CRATEHOUSE_DATA": str(sample.data)})
    imported = {line.rpartition("|")[2].strip() for line in done.stderr.splitlines()}
    assert done.returncode == 0
    assert imported & {"duckdb", "prefect", "polars", "matplotlib"} == {"duckdb"}


def test_build_and_status(tmp_path):
    built = cli("build", "--direct", cwd=tmp_path)
    assert (built.returncode, "reads the sample" in built.stderr) == (0, True)
    assert built.stdout.split()[:2] == ["Published", "snapshot"]
    assert in_process("build", "--direct", SAMPLE / "absent", "--data", tmp_path / "data").returncode == 1
    status = CliRunner().invoke(app, ["status", "--data", str(tmp_path / "data")])
    shown = " ".join(status.stdout.split())
    assert status.exit_code == 0
    for part in (
        "Snapshot 000001-",
        "seconds ago",
        "Source (sample)",
        "versions 47",
        "rejects 0",
        "Last error The source",
    ):
        assert part in shown
