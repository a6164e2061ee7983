import pytest
from typer.testing import CliRunner

from cratehouse import CratehouseError
from cratehouse.cli import app
from cratehouse.warehouse import locks
from cratehouse.warehouse.layout import DataFolder
from support import Warehouse, cli, dep, release, write_files

pytestmark = pytest.mark.slow

MODELS = {
    "base.sql": "-- key: crate\n-- history: true\nCREATE TABLE base AS SELECT crate, 'published' AS note FROM crates",
    "top.sql": "-- not null: team\nSELECT crate, note, team FROM base LEFT JOIN 'teams.csv' USING (crate)",
    "teams.csv": "crate,team\na,red\nb,blue\n",
    "tests/few.sql": "-- test: warn\nFROM top",
}


@pytest.fixture(scope="module")
def built(tmp_path_factory):
    folder = tmp_path_factory.mktemp("preview")
    records = release("a", "1.0.0", dep("b", "^2")), release("b")
    return Warehouse(folder / "data").load(*records, models=write_files(folder / "models", MODELS))


@pytest.fixture
def preview(built):
    def run(*arguments):
        command = ["preview", *map(str, arguments), "--data", str(built.data)]
        return " ".join(CliRunner().invoke(app, command, catch_exceptions=False).stdout.split())

    return run


def test_it_shows_rows_and_tests_during_a_build_and_publishes_nothing(built, preview, tmp_path):
    def files():
        return {path: path.stat().st_mtime_ns for path in (built.data / "parquet").rglob("*")}

    before = files()
    edited = {
        "base.sql": MODELS["base.sql"].replace("published", "edited"),
        "n.sql": "SELECT count(*) FROM base_history",
    }
    with locks.writer_lock(DataFolder.at(built.data)):
        shown = preview(write_files(tmp_path, MODELS | edited))
    for part in ("a edited red", "─ 4", "passed top not null: team", "warning top few", "2 rows fail the test `few`"):
        assert part in shown
    assert files() == before
    assert built.column("SELECT DISTINCT note FROM top") == ["published"]


def test_select_builds_an_input_only_if_it_differs_from_the_published_one(preview, tmp_path):
    shown = preview("--select", "top")
    assert ("base [table]" in shown, "a published red" in shown, "warning top few" in shown) == (False, True, True)
    write_files(tmp_path, MODELS | {"base.sql": "SELECT 'b' AS crate, 'edited' AS note", "broken.sql": "SELEC"})
    assert "b edited blue" in preview(tmp_path, "--select", "TOP")
    with pytest.raises(CratehouseError, match="Did you mean `top`"):
        preview("--select", "tpo")


def test_it_has_the_solver_and_the_users_macros(preview, tmp_path):
    files = {
        "m.sql": "CREATE OR REPLACE MACRO status_of(n) AS TABLE FROM resolve(n, with_defaults := false)",
        "t.sql": "CREATE TABLE t AS FROM status_of('a')",
    }
    assert "unresolvable" in preview(write_files(tmp_path, files))


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("SELECT crate::INTEGER FROM crates", "Conversion Error"),
        ("-- check: crate = 'a'\nSELECT crate FROM crates", "1 row fails the test"),
        ("-- test: error\nFROM crates", "2 rows fail the test `m`"),
        ("CREATE VIEW crates AS SELECT 1", "so does Cratehouse"),
        ("-- key: crate\n-- history: true\nCREATE TABLE base AS SELECT 1 AS crate", "cannot be carried over"),
    ],
)
def test_a_failure_is_named(preview, tmp_path, text, message):
    with pytest.raises(CratehouseError, match=rf"m\.sql: .*{message}"):
        preview(write_files(tmp_path, {"m.sql": text}) / "m.sql")


def test_the_exit_code_is_1_after_the_other_models_are_shown(built, tmp_path):
    done = cli(
        "preview", write_files(tmp_path, {"a.sql": "SELECT nothing", "b.sql": "SELECT 42"}), "--data", built.data
    )
    assert (done.returncode, "42" in done.stdout, "a.sql" in done.stderr) == (1, True, True)
