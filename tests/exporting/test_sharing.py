"""Without `--private`, an exported warehouse holds no project, no private registry and no local path."""

import json
import shutil

import duckdb
import pytest

from cratehouse import CratehouseError
from cratehouse.common import crates_io
from support import ROOT, Warehouse, dep, in_process, release, write_files, write_index

pytestmark = pytest.mark.slow

CASE = ROOT / "tests/fixtures/cases/export-holds-projects"
PROJECT = "hush-hush"
HISTORY = "-- key: crate\n-- history: true\nCREATE TABLE {} AS {}"
SHARED = {
    "plain.sql": HISTORY.format("plain", "SELECT crate, version_count AS projects FROM crates"),
    "teams.sql": "-- The teams of {home}/teams.csv.\nCREATE TABLE teams AS FROM '{home}/teams.csv'",
    "checked.sql": "-- warn: crate NOT IN (SELECT crate FROM ever_locked('alpha'))\nSELECT crate FROM crates",
    "team_view.sql": "FROM '{home}/teams.csv'",
    "link.sql": "CREATE MACRO link(name) AS '/api/v1/crates/' || name",
    "held_back.sql": "CREATE TABLE held_back AS SELECT crate FROM crates",
}
PRIVATE = {
    "direct.sql": HISTORY.format("direct", "SELECT DISTINCT crate FROM project_packages"),
    "indirect.sql": "CREATE TABLE indirect AS SELECT count(*) AS n FROM direct",
    "from_past.sql": "CREATE TABLE from_past AS SELECT crate FROM direct_history",
    "by_view.sql": "CREATE TABLE by_view AS SELECT count(*) AS n FROM project_changes",
    "by_our_macro.sql": "CREATE TABLE by_our_macro AS SELECT count(*) AS n FROM ever_locked('alpha')",
    "my_macro.sql": "CREATE MACRO my_macro() AS (SELECT count(*) FROM project_events)",
    "by_my_macro.sql": "CREATE TABLE by_my_macro AS SELECT my_macro() AS n",
    "by_text.sql": "CREATE TABLE by_text AS FROM query('SELECT package_count FROM proj' || 'ects')",
    "qualified.sql": "CREATE TABLE qualified AS SELECT package_count FROM memory.main.projects",
    "with_file.sql": "FROM projects, '{home}/salaries.csv'",
    "owners.sql": "FROM '{home}/owners.csv'",
    "literal.sql": f"SELECT '{PROJECT}' AS name",
    "origins.sql": "CREATE TABLE origins AS SELECT source FROM rejects",
    "place.sql": "CREATE MACRO place() AS '{home}/elsewhere'",
}
EARLIER = {
    "removed.sql": HISTORY.format("removed", "SELECT DISTINCT crate FROM project_packages"),
    "changed.sql": HISTORY.format("changed", "SELECT project AS crate FROM projects"),
}
LATER = {
    "changed.sql": HISTORY.format("changed", "SELECT crate FROM crates"),
    "a_test.sql": "-- test: error\nSELECT project, path FROM projects, held_back",
    "never_built.sql": "CREATE TABLE never_built AS SELECT project::INTEGER FROM projects",
}


def export(warehouse, *options):
    file = warehouse.data.with_name("-".join(["out", *options]) + ".duckdb")
    done = in_process("export", "warehouse", file, "--data", warehouse.data, *options)
    assert done.returncode == 0, done.stderr
    return Warehouse(file), done.stdout


def everything_in(exported):
    """DuckDB compresses texts, so the rows are searched as well as the bytes."""
    with duckdb.connect(exported.data, read_only=True) as db:
        tables = db.sql("SELECT schema_name || '.' || table_name FROM duckdb_tables()").fetchall()
        rows = [db.sql(f"SELECT COLUMNS(*)::VARCHAR FROM {name}").fetchall() for (name,) in tables]
    return repr(rows) + exported.data.read_bytes().decode("latin-1")


def names_in(exported):
    return set(
        exported.column("""
            SELECT table_name FROM information_schema.tables
            UNION SELECT function_name FROM duckdb_functions() WHERE NOT internal""")
    )


@pytest.fixture(scope="module")
def watching(tmp_path_factory):
    home = shutil.copytree(CASE, tmp_path_factory.mktemp("sharing") / "home of alice")
    files = {"teams.csv": "crate,team\nalpha,core\n", "owners.csv": f"name,team\n{PROJECT},core\n"}
    files |= {"salaries.csv": "person\nhidden-person\n", "index/broken": "no record"}
    files |= {"index/config.json": json.dumps({"dl": f"file://{home}/files"}), "advisories/crates/alpha/bad.md": "?"}
    write_files(home, files)
    models = {name: text.replace("{home}", str(home)) for name, text in (SHARED | PRIVATE | EARLIER).items()}
    options = {"models": write_files(home / "models", models), "projects": [(home / "project").rename(home / PROJECT)]}
    warehouse = Warehouse(home / "data").build(home / "index", advisories=home / "advisories", **options)
    (write_files(home / "models", LATER) / "removed.sql").unlink()
    with pytest.raises(CratehouseError, match=PROJECT):
        warehouse.build(advisories=[home / "advisories", home / "unmounted"])
    return warehouse


@pytest.fixture(scope="module")
def shared(watching):
    return export(watching)


def test_no_project_and_no_path_is_anywhere_in_the_file(shared):
    text = everything_in(shared[0])
    secrets = (PROJECT, "alice", str(shared[0].data.parents[2]), "hidden-person", "a_test", "never_built", "indirect")
    assert [secret for secret in secrets if secret in text] == []


def test_private_models_are_left_out_and_named_and_the_others_stay(shared):
    exported, summary = shared
    private = {name.removesuffix(".sql") for name in PRIVATE} | {"direct_history", "removed_history", "changed_history"}
    assert names_in(exported) & private == set()
    assert [name for name in private if f"`{name}`, which" not in summary] == []
    assert all(part in summary for part in ("--private", "local paths", "1 project,"))
    query = "SELECT link(crate), team FROM plain_history JOIN teams USING (crate) NATURAL JOIN team_view"
    assert exported.rows(query) == [("/api/v1/crates/alpha", "core")]
    assert exported.rows("FROM changed") == exported.rows("FROM held_back") == [("alpha",)]
    assert exported.column("SELECT test FROM test_results WHERE model IN ('plain', 'checked')") == ["key: crate"]


def test_it_answers_as_a_warehouse_without_projects(shared, watching):
    exported = shared[0]
    status = json.loads(in_process("status", "--format", "json", "--data", exported.data).stdout)
    about_projects = {name: count for name, count in status["row_counts"].items() if name.startswith("project")}
    assert (len(about_projects) > 5, set(about_projects.values())) == (True, {0})
    assert (status["sources"][0]["name"], "projects" in status["options"]) == ("index", False)
    assert any("`held_back` failed and keeps its rows" in each for each in status["out_of_date"])
    assert exported.column("SELECT source FROM rejects") == ["index", "advisories"]
    audit = in_process("audit", watching.data.with_name(PROJECT), "--data", exported.data)
    assert "RUSTSEC-2099-0001" in audit.stdout


def test_private_keeps_everything(watching):
    exported, summary = export(watching, "--private")
    assert "Left out" not in summary
    assert {name.removesuffix(".sql") for name in SHARED | PRIVATE} <= names_in(exported)
    for table in ("project_findings", "rejects", "direct_history", "test_results"):
        assert exported.rows(f"FROM {table}") == watching.rows(f"FROM {table}") != []


def test_projects_that_were_forgotten_are_left_out_too(warehouse):
    warehouse.build(CASE / "index", advisories=CASE / "advisories", projects=[CASE / "project"])
    exported, summary = export(warehouse.build(forget=["projects"]))
    for table in ("project_packages_history", "project_events"):
        assert (exported.rows(f"FROM {table}"), bool(warehouse.rows(f"FROM {table}"))) == ([], True)
    assert "1 project, past ones included" in summary


def test_a_private_registry_is_refused_and_its_history_is_left_out_once_it_is_dropped(warehouse, tmp_path):
    billing = release("billing", "1.0.0", dep("log", registry=crates_io.INDEX))
    public, private = write_index(tmp_path / "public", [release("log")]), write_index(tmp_path / "inner", [billing])
    warehouse.build(public, private)
    refused = in_process("export", "warehouse", tmp_path / "refused.duckdb", "--data", warehouse.data)
    assert (refused.returncode, "pass --private" in refused.stderr, list(tmp_path.glob("*.duckdb*"))) == (1, True, [])
    assert export(warehouse, "--private")[0].column("SELECT crate FROM crates") == ["billing", "log"]

    write_index(public, [release("log"), release("log", "2.0.0")])
    write_index(private, [billing | {"vers": "2.0.0"}])
    exported, summary = export(warehouse.build().build(public))
    assert ("billing" in everything_in(exported), exported.events()) == (False, ["published log 2.0.0"])
    assert "former source" in summary
