"""A data folder or exported file of every release answers all that the manual shows, also before a build."""

import json
import re
import shlex
import shutil
from contextlib import chdir

import duckdb
import pytest

from cratehouse import CratehouseError, connect
from cratehouse.warehouse.integrity import checksum
from manual import DOCS, LOCAL_PAGES, examples, sql_examples
from project_support import write_project
from released import LISTINGS
from stored_folder import AFTER, DATED, GONE, unpack
from support import in_process, read_only, release, write_files, write_index

pytestmark = pytest.mark.slow

EVENTS = ["deleted gone 1.0.0", "yanked log 1.0.0", "published log 1.1.0"]
PLAN = (
    *("mine", 2, 1),
    [{"crate": "libc", "from": None, "to": "0.2.150"}, {"crate": "log", "from": "1.0.0", "to": "1.1.0"}],
    [["cargo", "update", "--workspace"], ["cargo", "update", "-p", "log@1.0.0", "--precise", "1.1.0"]],
    *([], True),
)
# What the manual's commands leave to the reader. `{data}` is the folder under test.
PLACEHOLDERS = {"$PROJECTS": ".", "/new/place": "{data}", ".venv/bin/cratehouse": "cratehouse"}


@pytest.fixture(scope="module", params=sorted(listing.stem for listing in LISTINGS.glob("*.txt")))
def commit(request):
    return request.param


@pytest.fixture(scope="module")
def built(commit, tmp_path_factory):
    """The next build is the first thing that touches the folder. Its inputs have not changed."""
    return unpack(commit, tmp_path_factory.mktemp("built")).build()


@pytest.fixture(scope="module", params=["as it was left", "read-only", "after a build"])
def stored(request, commit, built, tmp_path_factory):
    if request.param == "after a build":
        yield built
    elif request.param == "as it was left":
        yield unpack(commit, tmp_path_factory.mktemp("left"))
    else:
        warehouse = unpack(commit, tmp_path_factory.mktemp("copy"))
        with read_only(warehouse.data):
            yield warehouse


def contents(db):
    """The columns and rows of each public table and view, and the name of each public macro."""
    names = "SELECT table_name FROM information_schema.tables WHERE table_schema = 'main' ORDER BY ALL"
    macros = "SELECT DISTINCT function_name FROM duckdb_functions() WHERE function_type LIKE '%macro' AND NOT internal"
    found = {"macros": sorted(db.execute(f"{macros} AND schema_name = 'main'").fetchall())}
    for (name,) in db.execute(names).fetchall():
        # A project's path is that of the place at which the folder was built.
        left_out = "EXCLUDE (path)" if name == "projects" else ""
        # A history begins with the upgrade or with the build, and an earlier release had fewer checks.
        left_out = "EXCLUDE (valid_from)" if name.endswith("_history") else left_out
        only = "WHERE model = 'crates'" if name == "test_results" else ""
        # Only a build reads the projects. It finds the stored lockfile stale, which adds a command to each fix.
        left_out = "REPLACE (fix.kind AS fix)" if name == "project_findings" else left_out
        only = "WHERE kind <> 'stale_lockfile'" if name in ("project_findings", "project_events") else only
        only = "WHERE change LIKE 'Raise%'" if name == "project_changes" else only
        rows = db.sql(f"SELECT * {left_out} FROM {name} {only} ORDER BY ALL")
        found[name] = (rows.columns, rows.types, rows.fetchall())
    return found


def differences(one, other):
    return [name for name in one | other if one.get(name) != other.get(name)]


def answers(db, folder):
    """The number of rows of each query of the manual. One that makes a model is run without the making."""
    counts = {}
    with chdir(folder):
        for example in sql_examples():
            for place, statement in enumerate(db.extract_statements(example.values[1])):
                query = re.sub(r"CREATE (TABLE|VIEW) \w+ AS", "", statement.query)
                rows = db.execute(query.replace("CREATE MACRO", "CREATE TEMP MACRO")).fetchall()
                counts[example.id, place] = len(rows)
    return counts


@pytest.fixture(scope="module")
def expected(built):
    with connect(built.data) as db:
        return contents(db), answers(db, built.data.parent)


def test_every_table_and_documented_query_gives_what_a_build_gives(commit, stored, built, expected):
    # The first release watched no projects. The second stored no plans, and only a build can make them.
    lacks_plans = commit == "ab84310" and stored is not built
    with connect(stored.data) as db:
        assert db.sql("FROM project_plans").fetchall() == ([] if lacks_plans or commit == "9b31492" else [PLAN])
        if stored is not built:
            held = contents(db)
            assert differences(held, expected[0]) == (["project_plans"] if lacks_plans else [])
            assert held["project_plans"][:2] == expected[0]["project_plans"][:2]
            assert answers(db, stored.data.parent) == expected[1]
        assert db.execute("SELECT severity FROM advisories WHERE score = 9.8").fetchall() == [("critical",)]
        assert db.execute("SELECT dependency FROM lockfile_edges WHERE root = 'app'").fetchall() == [("log",)]


def test_the_history_and_the_users_own_objects_are_whole(commit, stored):
    with connect(stored.data) as db:
        events = db.sql("SELECT concat_ws(' ', event, crate, version) FROM events").fetchall()
        [(removed,)] = db.sql("SELECT record FROM removed_versions").fetchall()
        assert (events, json.loads(removed)) == ([(each,) for each in EVENTS], GONE | DATED)
        assert db.sql("SELECT note, 'app' IN (FROM names), doubled(2) FROM notes").fetchall() == [("mine", True, 4)]
        assert db.sql("SELECT count(*) > 0 FROM sizes SEMI JOIN largest USING (package_count)").fetchall() == [(True,)]
        closed = db.sql("SELECT crate FROM project_events WHERE event = 'closed'").fetchall()
        assert closed == ([] if commit == "9b31492" else [("rand",)])
        if commit == "fbb2ef1":
            past = db.sql("SELECT default_version, valid_to IS NULL FROM newest_log_history ORDER BY valid_from")
            assert past.fetchall() == [("1.0.0", False), ("1.1.0", True)]
    assert not list(stored.data.glob("warehouse.kept-*"))


def documented_commands():
    """All but those that build, each once."""
    lines = (line for example in examples("sh", LOCAL_PAGES) for line in example.values[1].splitlines())
    for line in dict.fromkeys(lines):
        for placeholder, value in PLACEHOLDERS.items():
            line = line.replace(placeholder, value)
        if line.startswith("cratehouse ") and line.split()[1] not in ("build", "serve"):
            words = shlex.split(line, comments=True)
            yield words[1 : words.index(">") if ">" in words else None]


def test_every_documented_command_works(stored, tmp_path, monkeypatch):
    [study] = (example.values[1] for example in examples("sql", [DOCS / "study.md"]))
    write_files(write_project(tmp_path, "libc 0.2.150"), {"sizes.sql": study, "report.sql": "FROM crates"})
    shutil.copytree(DOCS / "example_models", tmp_path / "models", ignore=shutil.ignore_patterns("*team*"))
    monkeypatch.setenv("CRATEHOUSE_DATA", str(stored.data))
    monkeypatch.chdir(tmp_path)
    has_projects, commands = stored.value("SELECT count(*) FROM projects"), list(documented_commands())
    assert {"sql", "status", "describe", "resolve", "audit", "report", "export"} <= {each[0] for each in commands}
    for command in commands:
        # A stored folder was last built when its release was recorded.
        command += ["--max-age", "5000w"] * (command[0] in ("audit", "fix"))
        done = in_process(*(word.replace("{data}", str(stored.data)) for word in command))
        if command[:2] == ["report", "--projects"] and not has_projects:
            assert "has no projects" in done.stderr
        else:
            assert done.returncode == 0, (command, done.stderr)
            assert "Error" not in done.stderr, command
        for exported in ("registry", "mirror"):
            shutil.rmtree(exported, ignore_errors=True)


def test_a_folder_goes_through_a_store_whole(commit, built, expected, tmp_path):
    url = (tmp_path / "store").as_uri()
    for source, target in ((unpack(commit, tmp_path).data, url), (url, tmp_path / "back")):
        assert in_process("copy", source, target).returncode == 0
        with connect(target) as db:
            # What was made by hand stays behind, and only a build makes plans.
            assert {*differences(contents(db), expected[0])} - {"project_plans"} == {"names", "notes"}


def test_an_earlier_snapshot_answers_too(commit, built, expected):
    with connect(built.data, snapshot="2") as db:
        made_by_a_build = ["project_plans"] if commit == "ab84310" else []
        # What was made by hand lies in the published catalog.
        assert sorted(differences(contents(db), expected[0])) == ["names", "notes", *made_by_a_build]
        assert db.sql("SELECT version FROM resolve('app') WHERE crate = 'log'").fetchall() == [("1.1.0",)]
        assert db.sql("SELECT internal.snapshot_id()[:6]").fetchall() == [("000002",)]


@pytest.mark.parametrize("release", ["ab84310", "fbb2ef1"])
def test_an_exported_file_answers_too(tmp_path, release):
    folder, file = unpack(release, tmp_path), tmp_path / "exported.duckdb"
    before = file.read_bytes()
    with connect(file) as exported, connect(folder.data) as db:
        held, whole = contents(exported), contents(db)
        assert differences(held, whole) == ["built_from", "names", "notes"]
        assert any(answers(exported, tmp_path).values())
    status = json.loads(in_process("status", "--format", "json", "--data", file).stdout)
    assert (status["snapshot"][:6], len(status["other_inputs"])) == ("000002", 3)
    assert in_process("audit", folder.data / "projects", "--max-age", "5000w", "--data", file).returncode == 1
    assert file.read_bytes() == before


@pytest.mark.parametrize("format", ["1", "2"])
def test_the_first_reader_upgrades_a_folder_once_and_its_history_goes_on(tmp_path, format):
    stored = unpack(format, tmp_path)
    snapshots = stored.data / "parquet/snapshots"
    before = {path: path.read_bytes() for path in snapshots.rglob("*.*") if path.is_file()}
    built_at = json.loads((stored.data / "parquet/current/manifest.json").read_text())["created_at"]
    for _ in range(2):
        done = in_process("status", "--verify", "--format", "json", "--data", stored.data)
        status = json.loads(done.stdout)
        assert (status["snapshot"][:6], status["built_at"], status["damaged"]) == ("000003", built_at, [])
    assert done.stderr == ""
    assert {path: path.read_bytes() for path in before} == before
    with duckdb.connect(stored.data / "warehouse.duckdb", read_only=True) as plain:
        assert plain.sql("SELECT dependency_version FROM lockfile_edges").fetchall() == [("1.1.0",)]

    write_index(stored.data / "raw", [*AFTER, release("log", "1.2.0")])
    assert stored.build().events() == [*EVENTS, "published log 1.2.0"]
    assert stored.column("SELECT version FROM lockfiles WHERE root = 'app'") == ["1.0.0", "1.2.0"]
    assert stored.value("FROM notes") == "mine"


def test_status_names_a_failed_input_of_a_folder_that_cannot_be_upgraded_in_place(tmp_path):
    stored = unpack("fbb2ef1", tmp_path)
    snapshot = stored.data / "parquet/current"
    (failed := snapshot / "_internal/stale_inputs/part-00000.parquet").unlink()
    duckdb.sql("SELECT 'dump' AS option, TIMESTAMP '2026-01-02' AS good_at, NULL::TEXT AS location").to_parquet(
        str(failed)
    )
    manifest = json.loads((snapshot / "manifest.json").read_text())
    [[part]] = (entry["parts"] for entry in manifest["entries"] if entry["name"] == "internal.stale_inputs")
    part.update(size=failed.stat().st_size, sha256=checksum(failed))
    (snapshot / "manifest.json").write_text(json.dumps(manifest))
    with read_only(stored.data):
        status = json.loads(in_process("status", "--format", "json", "--data", stored.data).stdout)
    [sentence] = status["out_of_date"]
    assert status["format_version"] == 3
    assert sentence.startswith("--dump could not be refreshed. Its tables are from 2026-01-02 00:00:00 UTC")


def test_a_users_model_is_not_taken_for_a_later_table_of_the_same_name(tmp_path, caplog):
    stored = unpack("9b31492", tmp_path)
    snapshot = (stored.data / "parquet/current").resolve()
    manifest = snapshot / "manifest.json"
    manifest.write_text(manifest.read_text().replace("sizes", "projects"))
    (snapshot / "sizes").rename(snapshot / "projects")
    assert stored.rows("SELECT project FROM projects") == []
    assert f"`projects` is left out, and stays in snapshot {snapshot.name}" in caplog.text
    assert (snapshot / "projects/part-00000.parquet").exists()


def test_a_damaged_folder_is_left_for_a_build_to_repair(tmp_path):
    stored = unpack("1", tmp_path)
    snapshot = stored.data / "parquet/current"
    records = (snapshot / "_internal/records/part-00000.parquet").read_bytes()
    (snapshot / "_internal/records/part-00000.parquet").write_bytes(b"PAR1 and no more")
    with pytest.raises(CratehouseError, match=r"records/part-00000.parquet is cut short.*cratehouse build"):
        stored.events()
    assert "is cut short" in in_process("status", "--data", stored.data).stdout
    manifest = json.loads((snapshot / "manifest.json").read_text())
    more_events = manifest | {"row_counts": manifest["row_counts"] | {"events": 9}}
    (snapshot / "manifest.json").write_text(json.dumps(more_events))
    with pytest.raises(CratehouseError, match=r"events/part-00001.parquet is missing"):
        stored.build()
    (snapshot / "manifest.json").write_text(json.dumps(manifest))
    # Format 1 has no checksums, so nothing could prove that these records were made again as they had been.
    with pytest.raises(CratehouseError, match=r"records/part-00000.parquet.*--accept-history-loss"):
        stored.build()
    (snapshot / "_internal/records/part-00000.parquet").write_bytes(records)
    (snapshot / "dependencies/part-00000.parquet").write_bytes(b"PAR1 and no more")
    assert stored.build().events() == EVENTS
