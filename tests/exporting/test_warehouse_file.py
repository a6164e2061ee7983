"""`export warehouse`, and `status` on what it was built from."""

import hashlib
import json
import os
import resource
import shutil
import subprocess
from pathlib import Path

import duckdb
import pytest
from typer.testing import CliRunner

from advisory_support import advisory, write_advisories
from cratehouse import CratehouseError, connect
from cratehouse.cli import app
from support import GitRegistry, Warehouse, cli, dep, git, lines, release, write_files, write_index

pytestmark = pytest.mark.slow

RELEASES = [release("app", "1.0.0", dep("flawed")), release("flawed"), release("flawed", "2.0.0")]
MODELS = {
    "big.sql": "-- One row per crate with several releases.\nCREATE TABLE big AS FROM crates WHERE version_count > 1",
    "twice.sql": "CREATE MACRO twice(n, times := 2) AS n * times",
}
CATALOG = """
    SELECT schema_name, table_name, column_name, data_type, comment FROM duckdb_columns()
    WHERE NOT internal AND schema_name = 'main' AND table_name <> 'built_from' ORDER BY ALL
"""


def run(*arguments):
    return CliRunner().invoke(app, list(map(str, arguments)), catch_exceptions=False)


def status(data):
    return json.loads(run("status", "--format", "json", "--data", data).stdout)


class Study:
    """An exported file in a read-only folder, and what the data folder said before it was deleted."""

    def __init__(self, folder):
        home = folder / "home"
        team = write_files(home, {"team.csv": "crate,team\napp,core\n"}) / "team.csv"
        models = write_files(home / "models", MODELS | {"owned.sql": f"FROM crates JOIN '{team}' USING (crate)"})
        advisories = write_advisories(home / "advisories", advisory("RUSTSEC-2099-0001", "flawed", patched=[">= 2"]))
        warehouse = Warehouse(home / "data").load(*RELEASES, advisories=advisories, models=models)
        self.tables, self.catalog, self.status = warehouse.tables(()), warehouse.rows(CATALOG), status(warehouse.data)
        self.summary = run("export", "warehouse", home / "study.duckdb", "--data", warehouse.data).stdout
        (folder / "kept").mkdir()
        self.file = (home / "study.duckdb").rename(folder / "kept" / "renamed.duckdb")
        shutil.rmtree(home)
        self.file.chmod(0o444)
        self.file.parent.chmod(0o555)


@pytest.fixture(scope="module")
def study(tmp_path_factory):
    return Study(tmp_path_factory.mktemp("study"))


def test_plain_duckdb_finds_the_same_rows_descriptions_and_models(study):
    with duckdb.connect(study.file, read_only=True, config={"enable_external_access": False}) as db:
        assert {name: db.execute(f"FROM {name}").fetchall() for name in study.tables} == study.tables
        assert db.execute(CATALOG).fetchall() == study.catalog
        assert db.execute("SELECT team, twice(version_count) FROM owned").fetchall() == [("core", 2)]
        assert db.execute("SELECT crate FROM dependents('flawed')").fetchall() == [("app",)]
        assert db.execute("SELECT version FROM resolve('app') WHERE crate = 'flawed'").fetchall() == [("1.0.0",)]
        assert db.execute("SELECT role FROM built_from").fetchall() == [("source",), ("advisories",), ("models",)]


@pytest.mark.skipif("CRATEHOUSE_OLD_PYTHON" not in os.environ, reason="needs a Python that has DuckDB 1.4")
def test_the_oldest_duckdb_opens_it(study):
    script = "import duckdb, sys; print(duckdb.connect(sys.argv[1], True).execute('SELECT crate FROM big').fetchall())"
    command = [os.environ["CRATEHOUSE_OLD_PYTHON"], "-c", script, study.file]
    assert subprocess.check_output(command, text=True) == "[('flawed',)]\n"


def test_the_commands_answer_from_it_and_leave_it_unchanged(study, tmp_path):
    data = ("--data", study.file)
    assert run("resolve", "app", *data).stdout == "app v1.0.0\n└── flawed v1.0.0\n"
    (tmp_path / "Cargo.lock").write_text(run("resolve", "app", "--format", "lock", *data).stdout)
    audit = run("audit", tmp_path / "Cargo.lock", *data)
    assert (audit.exit_code, "RUSTSEC-2099-0001" in audit.stdout) == (1, True)
    assert run("sql", "SELECT count(*) AS n FROM resolve('app')", "--format", "csv", *data).stdout == "n\n2\n"
    assert "version_count > 1" in run("describe", "big", *data).stdout
    assert run("report", "flawed", "-o", tmp_path / "page.html", *data).exit_code == 0
    shown = status(study.file)
    assert all(shown[key] == study.status[key] for key in ("snapshot", "built_at"))
    for key in ("sources", "other_inputs"):
        assert shown[key] == [each | {"name": Path(each["name"]).name} for each in study.status[key]]

    digest = hashlib.sha256(study.file.read_bytes()).hexdigest()
    assert digest in study.summary
    assert digest in run("status", "--verify", *data).stdout
    assert list(study.file.parent.iterdir()) == [study.file]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["export", "index", "out"], "original lines"),
        (["export", "warehouse", "out.duckdb"], "Copy that file"),
        (["sql", "SELECT 1", "--snapshot", "7"], "holds only the snapshot 000001"),
    ],
)
def test_what_needs_the_data_folder_says_so(study, tmp_path, monkeypatch, arguments, message):
    monkeypatch.chdir(tmp_path)
    with pytest.raises(CratehouseError, match=message):
        run(*arguments, "--data", study.file)
    assert list(tmp_path.iterdir()) == []


def test_another_file_is_refused(study, sample, tmp_path):
    write_files(tmp_path, {"cut.duckdb": study.file.read_bytes()[:20000], "rows.csv": "a\n1\n"})
    shutil.copy(sample.data / "warehouse.duckdb", tmp_path)
    for name in ("cut.duckdb", "rows.csv", "warehouse.duckdb", "absent.duckdb"):
        with pytest.raises(CratehouseError, match="--data takes a data folder, or a file"):
            connect(tmp_path / name)


def test_the_catalog_is_never_the_target(sample):
    with pytest.raises(CratehouseError, match="belongs to the data folder"):
        run("export", "warehouse", sample.data / "warehouse.duckdb", "--data", sample.data)


@pytest.mark.parametrize("limit", [20_000, 400_000])
def test_a_failed_write_leaves_the_old_file(sample, tmp_path, limit):
    (path := tmp_path / "out.duckdb").write_text("old")
    done = cli(
        *("export", "warehouse", path, "--data", sample.data),
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (limit, limit)),
    )
    assert (done.returncode, f"Cannot write {path}" in done.stderr) == (1, True)
    assert [each.read_text() for each in tmp_path.iterdir()] == ["old"]


def test_a_source_is_named_by_its_commit_or_its_content(warehouse, tmp_path):
    repository = GitRegistry(tmp_path / "git")
    repository.commit(release("other"))
    single = write_files(tmp_path, {"one.jsonl": lines(*reversed(RELEASES))}) / "one.jsonl"
    warehouse.build(write_index(tmp_path / "folder", RELEASES), single, repository.url)
    folder, file, remote = status(warehouse.data)["sources"]
    assert (remote["commit"], remote["content_hash"]) == (git(repository.path, "rev-parse", "HEAD"), None)
    assert folder["content_hash"] == file["content_hash"]
    text = run("status", "--data", warehouse.data).stdout
    assert (remote["commit"] in text, file["content_hash"] in text) == (True, True)

    single.write_bytes(lines(*RELEASES[:2], release("flawed", "2.0.0", yanked=True)))
    same, changed, _ = status(warehouse.build().data)["sources"]
    assert same["content_hash"] == folder["content_hash"] != changed["content_hash"]
