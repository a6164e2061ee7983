import json

import pytest
from typer.testing import CliRunner

from advisory_support import write_advisories
from cratehouse import CratehouseError, connect
from cratehouse.cli import app
from cratehouse.common.database import open_database
from cratehouse.models.lineage import Lineage
from cratehouse.querying.contents import public_items
from cratehouse.querying.describing import columns, example
from cratehouse.querying.provenance import manifest_of
from manual_registry import ADVISORIES, RELEASES
from support import Warehouse, write_files

pytestmark = pytest.mark.slow

MODELS = {
    "popular.sql": "-- One row per well-liked crate. \x1b[2J\n"
    "CREATE TABLE popular AS FROM crates WHERE dependent_count > 1",
    "fans.sql": "CREATE MACRO fans(who, kinds := ['a,b', 'c']) AS TABLE "
    "FROM dependents(who) SEMI JOIN popular USING (crate)",
}


@pytest.fixture(scope="module")
def built(tmp_path_factory):
    folder = tmp_path_factory.mktemp("describe")
    warehouse = Warehouse(folder / "data").load(*RELEASES, models=write_files(folder / "models", MODELS))
    with open_database(warehouse.data / "warehouse.duckdb") as db:
        db.execute("CREATE TABLE notes AS SELECT 'keep' AS note")
    return warehouse


@pytest.fixture(scope="module")
def describe(built):
    def run(*arguments):
        return (
            CliRunner().invoke(app, ["describe", "--data", str(built.data), *arguments], catch_exceptions=False).stdout
        )

    return run


@pytest.fixture(scope="module")
def listed(describe):
    return {each["name"]: each for each in json.loads(describe("--format", "json"))}


def test_everything_public_is_listed_by_topic(built, listed):
    assert set(listed) == set(
        built.column("""
            SELECT table_name FROM duckdb_columns() WHERE NOT internal AND schema_name = 'main'
            UNION SELECT function_name FROM duckdb_functions()
            WHERE NOT internal AND schema_name = 'main' AND function_type LIKE '%macro' AND database_name <> 'temp'
        """)
    )
    topics = [listed[name]["topic"] for name in ("versions", "lockfiles", "advisories", "exposure", "fans", "notes")]
    assert topics == ["The index", "Resolution", "Security", "Security", "Your own", "Your own"]
    assert [listed[name]["row_count"] for name in ("versions", "events", "fans")] == [len(RELEASES), 0, None]


def test_an_empty_table_names_what_would_fill_it(listed):
    for name, source in (("advisories", "--advisories"), ("exposure", "--advisories"), ("crate_owners", "--dump")):
        assert source in listed[name]["lacking"]
    assert [listed[name]["lacking"] for name in ("versions", "rejects", "dependents")] == [None] * 3


def test_what_reads_what(listed):
    assert listed["fans"]["reads"] == ["dependents", "popular"]
    assert (listed["popular"]["reads"], listed["popular"]["read_by"]) == (["crates"], ["fans"])
    # `crates` reads these through internal tables.
    assert {"dependencies", "versions"} <= set(listed["crates"]["reads"])
    assert [listed[name]["reads"] for name in ("duplicate_packages", "crates_history")] == [["lockfiles"], ["crates"]]
    assert [name for name, each in listed.items() if each["kind"] == "view" and not each["reads"]] == []


def test_the_tables_that_a_table_reads_are_found_through_views_and_macros(built):
    with connect(built.data) as db:
        lineage = Lineage(manifest_of(db, built.data))
    assert lineage.tables_read("exposure") == ["affected_versions", "lockfiles"]
    assert lineage.tables_read("affected_versions") == ["advisories", "versions"]
    assert {"popular", "dependencies"} <= set(lineage.tables_read("fans"))
    assert "dependents" not in lineage.tables_read("fans")


def test_every_example_runs_and_has_the_columns_shown(warehouse, tmp_path):
    models, advisories = write_files(tmp_path / "models", MODELS), write_advisories(tmp_path / "db", *ADVISORIES)
    with connect(warehouse.load(*RELEASES, models=models, advisories=advisories).data) as db:
        for item in public_items(db, manifest_of(db, warehouse.data)):
            result = db.sql(example(db, item))
            rows = result.fetchall()
            if item.kind == "macro":
                assert rows[0][0] is not None, item.name
            else:
                assert [column.name for column in columns(db, item)] == result.columns


def test_a_word_finds_the_views_about_it(describe):
    assert {"requirement_lag", "lockfile_lag"} <= set(describe("lag").split())


def test_one_name(describe):
    macro = json.loads(describe("FANS", "--format", "json"))
    assert (macro["parameters"], macro["sql"]) == (["who", "kinds := ['a,b', 'c']"], MODELS["fans.sql"])
    text = " ".join(describe("popular").split())
    for part in (r"well-liked crate. \x1b[2J", "crate VARCHAR The crate's name", "FROM popular LIMIT 10", "count > 1"):
        assert part in text


def test_another_word_searches_names_descriptions_and_columns(describe):
    def found(words):
        return [each["name"] for each in json.loads(describe(words, "--format", "json"))]

    assert found("Well-liked ROW") == ["popular"]
    assert "versions" in found("crate_url")
    with pytest.raises(CratehouseError, match="Did you mean `holdouts`"):
        found("holdotus")
