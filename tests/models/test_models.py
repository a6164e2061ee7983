"""The user's own models, and the checks that guard every table."""

import re
import shutil
from pathlib import Path

import duckdb
import pytest
from typer.testing import CliRunner

from advisory_support import advisory, write_advisories
from cratehouse import CratehouseError
from cratehouse.builder.summary import PartlyFailed
from cratehouse.cli import app
from cratehouse.common import shipped
from cratehouse.models.runner import Runner
from cratehouse.warehouse.layout import new_part
from cratehouse.warehouse.ranges import ranges_of
from cratehouse.warehouse.schema.table import Table
from cratehouse.warehouse.staging import Staging
from support import SAMPLE, Warehouse, dep, release, write_files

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


def test_the_results_of_our_checks_and_of_the_users_tests_are_published(modelled):
    assert modelled.rows("FROM test_results WHERE model IN ('counted', 'crates') ORDER BY model, test") == [
        ("key: crate", "counted", "error", 0),
        ("references: (crate) -> crates (crate)", "counted", "error", 0),
        ("key: crate", "crates", "error", 0),
        ("references: (crate, default_version) -> versions (crate, version)", "crates", "error", 0),
    ]


def test_a_models_folder_that_was_never_there_stops_the_build(modelled, tmp_path):
    with pytest.raises(CratehouseError, match="does not exist"):
        modelled.build(models=tmp_path / "absent")


def test_a_broken_model_does_not_keep_a_release_from_being_published(warehouse, tmp_path):
    def failing(*records):
        with pytest.raises(PartlyFailed) as raised:
            warehouse.load(*records, models=models)
        return raised.value

    query = (
        "-- key: crate\n-- history: true\nCREATE TABLE owned AS SELECT {} FROM crates JOIN 'owners.csv' USING (crate)"
    )
    files = {
        "owned.sql": query.format("crate"),
        "counts.sql": "SELECT count(*), (SELECT count(*) FROM crates) FROM owned",
    }
    models, records = write_files(tmp_path / "models", files | {"owners.csv": "crate,n\na,1\n"}), [*map(release, "abc")]
    warehouse.load(*records[:2], models=models)
    write_files(models, {"owners.csv": "crate,n\na,1\nb,1\nc,1\n"})
    assert warehouse.build().rows("FROM counts") == [(2, 2)]

    write_files(models, {"owned.sql": query.format("carte"), "new.sql": "SELECT nothing"})
    error = failing(*records)
    assert error.summary.failures.keys() == {"model owned", "model counts", "model new"}
    assert (warehouse.releases()[-1], warehouse.rows("FROM counts")) == ("c 1.0.0", [(2, 2)])
    assert warehouse.rows("SELECT count(*), count(valid_to) FROM owned_history") == [(2, 0)]
    sentence = r"The model `owned` failed and keeps its rows of .* UTC \(\d+ \w+ ago\)\. .*owned.*carte"
    for text in (str(error), invoke(warehouse, "status"), invoke(warehouse, "describe", "owned")):
        assert re.search(sentence, " ".join(text.split()))
    with pytest.raises(CratehouseError, match="The model `new` failed"):
        invoke(warehouse, "describe", "new")
    # The next run tries again, and has nothing to publish.
    assert not failing(*records).summary.published

    models.rename(tmp_path / "away")
    assert "No such file" in str(failing(*records))
    assert warehouse.column("FROM owned") == ["a", "b"]
    write_files(models, files | {"owners.csv": "crate,n\na,1\nc,1\n"})
    assert warehouse.build().rows("FROM counts") == [(2, 3)]
    assert "Out of date" not in invoke(warehouse, "status")


def test_a_lasting_failure_does_not_publish_a_table_that_differs_each_time(warehouse, tmp_path):
    files = {"broken.sql": "SELECT nothing", "drawn.sql": "CREATE TABLE drawn AS SELECT uuid() AS id"}
    models = write_files(tmp_path / "models", files)
    for is_first in (True, False):
        with pytest.raises(PartlyFailed, match="The model `broken` failed") as raised:
            warehouse.load(release("a"), models=models)
        assert raised.value.summary.published == is_first


def test_models_and_their_tests_get_the_solver(warehouse, tmp_path):
    """Cargo has to go back on its first choice for `app`, and finds no solution for `torn`."""
    records = [
        *(release("lib", version) for version in ("1.0.0", "1.1.0")),
        release("pin", "1.0.0", dep("lib", "=1.0.0")),
        release("app", "1.0.0", dep("lib"), dep("pin")),
        release("torn", "1.0.0", dep("lib", "=1.1.0"), dep("pin")),
    ]
    asked = "SELECT crate AS name, version AS vers FROM versions"
    query = f"FROM ({asked}) AS asked, resolve(asked.name, asked.vers, with_defaults := false)"
    files = {
        "direct.sql": f"CREATE TABLE direct AS {query}",
        "seen.sql": f"-- check: status <> 'approximate'\n{query}",
        "through.sql": "CREATE TABLE through AS FROM seen",
    }
    warehouse.load(*records, models=write_files(tmp_path / "models", files))
    expected = warehouse.rows(f"{query} ORDER BY ALL")
    assert [warehouse.rows(f"FROM {name} ORDER BY ALL") for name in ("direct", "seen", "through")] == [expected] * 3
    assert warehouse.column("SELECT DISTINCT status FROM direct WHERE name = 'torn'") == ["unresolvable"]


def invoke(warehouse, *arguments):
    return CliRunner().invoke(app, [*arguments, "--data", str(warehouse.data)], catch_exceptions=False).stdout


def test_a_failed_check_of_ours_publishes_nothing(outdated, tmp_path, monkeypatch):
    model = "-- check: crate = 'old'\nCREATE TABLE ours AS SELECT crate FROM crates"
    ours = write_files(Path(shutil.copytree(shipped.SQL, tmp_path / "sql")), {"ours.sql": model})
    with monkeypatch.context() as patch, pytest.raises(CratehouseError, match=r"`ours` failed a check.*crate = new"):
        patch.setattr(shipped, "SQL", ours)
        outdated.build()
    assert outdated.releases() == ["old 1.0.0"]


@pytest.mark.parametrize("partitioned", [False, True], ids=["whole", "by part"])
@pytest.mark.parametrize(
    ("rows", "reference", "message"),
    [
        ("(1, 'a'), (2, 'a'), (3, NULL)", "(name) -> parent (id)", None),
        ("(1, 'a'), (1, 'a')", "(name) -> parent (id)", r"`key: n`, such as: n = 1\n"),
        ("('b', 'a'), ('a', 'a'), ('c', 'a')", "(name) -> parent (id)", None),
        ("('b', 'a'), ('a', 'a'), ('b', 'a')", "(name) -> parent (id)", r"`key: n`, such as: n = b\n"),
        ("('a', 'a'), (NULL, 'a')", "(name) -> parent (id)", r"`key: n`, such as: n = NULL\n"),
        ("(NULL::INTEGER, 'a')", "(name) -> parent (id)", r"`key: n`, such as: n = NULL\n"),
        ("(1, 'a'), (2, 'z')", "(name) -> parent (id)", r"`references: .*`, such as: name = z\n"),
        ("(1, 'a')", "name references parent", "Write it as"),
        ("(1, 'a')", "(name) -> absent (id)", "could not run"),
    ],
)
@pytest.mark.parametrize("first_column", ["n", "name"], ids=["cut by key", "cut by reference"])
def test_checks(tmp_path, partitioned, first_column, rows, reference, message):
    staging = Staging(tmp_path / "snapshot", None)
    staging.ranges = ranges_of([""], [])
    parent = Table("parent", "", {"id": None}, partitioned=partitioned)
    child = Table("child", "", {first_column: None}, ("n",), (reference,), partitioned=partitioned)
    with duckdb.connect() as db:
        for table, query in {"parent": "SELECT 'a' AS id", "child": f"FROM (VALUES {rows}) AS given(n, name)"}.items():
            db.sql(query).write_parquet(str(new_part(staging.snapshot, table)))
        runner = Runner(db, staging)
        if message:
            with pytest.raises(CratehouseError, match=message):
                runner.add_tables([child, parent])
        else:
            runner.add_tables([child, parent])
            assert [result.failing_rows for result in runner.results] == [0, 0]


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
