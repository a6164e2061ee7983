"""The rows of an incremental model are guarded wherever a history is."""

import shutil

import pytest
from msgspec.structs import replace

from bucket_support import Stored, empty_the_disk
from cratehouse import CratehouseError
from cratehouse.common import shipped
from cratehouse.warehouse.layout import parts
from cratehouse.warehouse.manifest import Manifest
from project_support import write_project
from support import Warehouse, before_publishing, in_process, release, write_files, write_index

pytestmark = pytest.mark.slow

# `after` is the number of rows that earlier builds had added.
SEEN = """-- key: crate
-- incremental: true
-- history: true
CREATE TABLE seen AS SELECT crate, (SELECT count(*) FROM seen) AS after FROM crates ANTI JOIN seen USING (crate)"""
BEFORE = [("a", 0), ("b", 1)]
AFTER = [*BEFORE, ("c", 2)]


def seen(warehouse, table="seen"):
    return warehouse.rows(f"SELECT crate, after FROM {table} ORDER BY crate")


def run(*arguments):
    done = in_process(*arguments)
    assert done.returncode == 0, done.stderr
    return " ".join(done.stdout.split())


@pytest.fixture(scope="module")
def twice_built(tmp_path_factory):
    data = tmp_path_factory.mktemp("incremental") / "data"
    for crates in ("a", "ab"):
        write_index(data / "raw", [*map(release, crates)])
        Warehouse(data).build(models=write_files(data / "models", {"seen.sql": SEEN}))
    return data


@pytest.fixture
def behind(twice_built, warehouse):
    """A warehouse that has seen `a` and then `b`, and whose source has since gained `c`."""
    shutil.copytree(twice_built, warehouse.data, symlinks=True)
    write_index(warehouse.data / "raw", [*map(release, "abc")])
    return warehouse


def test_a_build_that_is_stopped_adds_nothing_and_resets_nothing(behind):
    def stop():
        raise KeyboardInterrupt

    for reset in ([], ["seen"]):
        with before_publishing(stop), pytest.raises(KeyboardInterrupt):
            behind.build(reset=reset)
        assert seen(behind) == BEFORE
    assert seen(behind.build()) == seen(behind, "seen_history") == AFTER
    assert not behind.build().summary.published
    write_index(behind.data / "raw", [release("a", "2.0.0"), *map(release, "abc")])
    assert {"versions", "seen", "seen_history"} & {*behind.build().summary.changed_tables} == {"versions"}


def test_other_sources_other_code_and_no_models_keep_the_rows(behind, monkeypatch):
    assert seen(behind.build(forget=["models"])) == BEFORE
    monkeypatch.setattr("cratehouse.builder.run._fingerprint_of_code", lambda: "other")
    behind.load(release("z"), models=behind.data / "models", allow_shrink=True)
    assert seen(behind) == [*BEFORE, ("z", 2)]


@pytest.mark.parametrize(
    ("option", "expected"),
    [
        ({"accept_history_loss": True}, [("a", 0), ("b", 1), ("c", 1)]),
        ({"reset": ["seen"]}, [("a", 0), ("b", 0), ("c", 0)]),
    ],
)
def test_a_lost_file_stops_the_build_until_the_loss_is_accepted(behind, option, expected):
    parts(behind.data / "parquet/current", "seen")[0].unlink()
    with pytest.raises(CratehouseError, match=r"`seen`, which cannot be rebuilt.*--accept-history-loss"):
        behind.build()
    assert seen(behind.build(**option)) == seen(behind, "seen_history WHERE valid_to IS NULL") == expected


def test_a_reset_holds_for_one_build_and_takes_only_a_model_of_the_users(behind):
    for name, problem in [
        ("sen", "names none of your models. Did you mean `seen`"),
        ("seen_history", "Did you mean `seen`"),
        *((name, "is Cratehouse's own") for name in ("crates", "events", "crates_history")),
    ]:
        with pytest.raises(CratehouseError, match=problem):
            behind.build(reset=["seen", name])
    assert seen(behind.build()) == AFTER
    run("build", "--direct", "--reset", "seen", "--data", behind.data)
    write_index(behind.data / "raw", [*map(release, "abcd")])
    assert seen(behind.build()) == seen(behind, "seen_history") == [("a", 0), ("b", 0), ("c", 0), ("d", 3)]
    behind.build(forget=["models"]).build(reset=["seen"])
    assert behind.rows("FROM duckdb_views() WHERE view_name LIKE 'seen%'") == []


def test_a_store_and_a_copy_go_on_from_the_rows(behind, tmp_path):
    stored, back = Stored((tmp_path / "store").as_uri(), tmp_path), Warehouse(tmp_path / "back")
    models = behind.data / "models"
    run("copy", behind.data, stored.data)
    empty_the_disk()
    assert "add 0 rows, change 0 and keep 2." in run("preview", models, "--data", stored.data)
    empty_the_disk()
    assert seen(stored.build(behind.data / "raw", models=models)) == AFTER
    run("copy", stored.data, back.data)
    assert seen(back.load(*map(release, "abcd"))) == [*AFTER, ("d", 3)]


def test_preview_shows_what_a_build_would_add_also_to_an_exported_file(behind, tmp_path):
    query = "SELECT crate, count(*) OVER () AS after FROM (SELECT unnest(['b', 'new']) AS crate) UNION FROM main.seen"
    edited = SEEN.partition(" AS ")[0] + f" AS {query} WHERE crate = 'a'"
    models = write_files(tmp_path / "edited", {"seen.sql": edited, "total.sql": "SELECT sum(after) + 100 FROM seen"})
    run("export", "warehouse", exported := tmp_path / "exported.duckdb", "--data", behind.data)
    assert seen(Warehouse(exported)) == BEFORE
    for data in (behind.data, exported):
        shown = run("preview", models, "--data", data)
        for part in ("A build would add 1 row, change 1 and keep 1.", "─ b 2 new 2 ", "104", "passed seen key: crate"):
            assert part in shown
    assert seen(behind) == BEFORE


def test_rows_that_an_earlier_query_took_from_projects_are_not_exported(behind, tmp_path):
    def exported_tables():
        run("export", "warehouse", file := tmp_path / f"{behind.summary.snapshot}.duckdb", "--data", behind.data)
        return Warehouse(file).column("SELECT table_name FROM duckdb_tables() WHERE table_name IN ('mine', 'seen')")

    header = "-- key: name\n-- incremental: true\n"
    write_files(behind.data / "models", {"mine.sql": f"{header}SELECT project AS name FROM projects"})
    behind.build(projects=[write_project(tmp_path / "secret-plan", "a 1.0.0")])
    write_files(behind.data / "models", {"mine.sql": f"{header}SELECT crate AS name FROM crates"})
    behind.build()
    assert exported_tables() == ["seen"]
    behind.build(forget=["models"])
    assert exported_tables() == []


@pytest.mark.parametrize("is_read_first", [False, True])
def test_an_upgrade_keeps_the_rows_even_if_it_takes_their_name(behind, tmp_path, monkeypatch, is_read_first):
    def upgrade():
        snapshot = (behind.data / "parquet/current").resolve()
        replace(Manifest.load(snapshot), shipped="earlier").save(snapshot)
        if is_read_first:
            behind.releases()

    upgrade()
    assert seen(behind.build()) == AFTER
    ours = write_files(tmp_path / "ours", {"seen.sql": "CREATE TABLE seen AS SELECT 'ours' AS crate, 0 AS after"})
    monkeypatch.setattr(shipped, "model_files", lambda files=shipped.model_files: [*files(), ours / "seen.sql"])
    upgrade()
    write_files(behind.data / "models", {"seen.sql": SEEN.replace("seen", "seen_of_yours")})
    assert seen(behind.build(), "seen_of_yours") == AFTER
    assert seen(behind) == [("ours", 0)]
