"""The manual is run and compared with the product."""

import os
import re
import runpy
import shutil
import subprocess
import sys
from contextlib import chdir
from pathlib import Path

import polars as pl
import pytest
from typer.main import get_command

from advisory_support import write_advisories
from cratehouse.cli import app
from cratehouse.common.database import open_database
from manual import DOCS, PAGES, examples, read, sql_examples
from manual_dump import write_dump
from manual_registry import ADVISORIES, HIJACKED, RELEASES
from support import ROOT, SAMPLE, Warehouse, in_process, release, write_files, write_index

pytestmark = pytest.mark.slow

COOKBOOK = DOCS / "cookbook.md"
PATH = os.pathsep.join([str(Path(sys.executable).parent), os.environ["PATH"]])


def commands(group, prefix="cratehouse"):
    for name, command in group.commands.items():
        if hasattr(command, "commands"):
            yield from commands(command, f"{prefix} {name}")
        else:
            yield f"{prefix} {name}", command


COMMANDS = dict(commands(get_command(app)))


@pytest.fixture(scope="module")
def home(tmp_path_factory):
    """A folder whose `data` holds the sample and the made-up registry, with a dump, a reject and a removal."""
    folder = tmp_path_factory.mktemp("manual")
    advisories = write_advisories(folder / "advisory-db", *ADVISORIES)
    index, dump = (
        write_index(folder / "index", [*RELEASES, *HIJACKED, release("removed")]),
        write_dump(folder / "dump.tar.gz"),
    )
    warehouse = Warehouse(folder / "data").build(SAMPLE, index, advisories=advisories, dump=dump)
    write_files(write_index(index, RELEASES + HIJACKED), {"broken": "not a record"})
    warehouse.build()
    return folder


@pytest.fixture(scope="module")
def db(home):
    """On a copy of the catalog, because an example may be a model that creates something."""
    with open_database(shutil.copy(home / "data" / "warehouse.duckdb", home / "copy.duckdb")) as connection:
        yield connection


@pytest.mark.parametrize(("page", "text"), sql_examples())
def test_sql_example_finds_something(home, db, page, text):
    with chdir(home), db.cursor() as cursor:
        cursor.begin()
        for statement in cursor.extract_statements(text):
            rows = cursor.execute(statement).fetchall()
            # DuckDB checks only the names in a new view, so the view is also run.
            if view := re.search(r"CREATE VIEW (\w+)", statement.query):
                rows = cursor.execute(f"FROM {view[1]}").fetchall()
            assert rows, f"An example must find something. Add what it needs to tests/manual_registry.py: {text}"
        cursor.rollback()


@pytest.mark.parametrize(("page", "text"), [*examples("python", [COOKBOOK]), *examples("sh", [COOKBOOK])])
def test_cookbook_example_for_another_tool_runs(home, page, text):
    command = ["sh", "-ec", text] if text.startswith("duckdb") else [sys.executable, "-c", text]
    done = subprocess.run(command, cwd=home, env=os.environ | {"PATH": PATH}, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    assert "cubecl-" in done.stdout


def test_the_study_goes_from_its_query_to_a_chart_and_can_be_repeated(home):
    def run(*command):
        done = subprocess.run(command, cwd=home, env=os.environ | {"PATH": PATH}, capture_output=True, text=True)
        assert done.returncode == 0, done.stderr

    [query], [save, repeat], [chart] = (
        [example.values[1] for example in examples(language, [DOCS / "study.md"])]
        for language in ("sql", "sh", "python")
    )
    write_files(home, {"sizes.sql": query})
    run("sh", "-ec", save + repeat)
    run(sys.executable, "-c", chart)
    sizes = pl.read_parquet(home / "sizes.parquet")
    assert sizes["crates"][0] < sizes["crates"][-1]
    assert sizes.equals(pl.read_parquet(home / "repeated.parquet"))
    assert (home / "sizes.png").read_bytes().startswith(b"\x89PNG")


def test_the_tour_finds_something_in_the_sample_with_each_query(sample):
    done = in_process("sql", "-f", DOCS / "tour.sql", "--data", sample.data)
    assert done.returncode == 0, done.stderr
    assert "0.9.0-pre.3" in done.stdout
    assert all(sample.rows(query) for query in read(DOCS / "tour.sql").split(";\n") if query)


def test_the_dictionary_is_current(sample):
    dictionary = runpy.run_path(str(DOCS / "make_dictionary.py"))["dictionary"]
    is_current = dictionary(sample.data) == read(DOCS / "dictionary.md")
    assert is_current, "docs/dictionary.md is stale. Run: python docs/make_dictionary.py"


def test_every_public_object_and_column_is_described(sample):
    described = sample.rows("""
        SELECT view_name, comment FROM duckdb_views() WHERE NOT internal AND schema_name = 'main'
        UNION ALL
        SELECT table_name || '.' || column_name, comment FROM duckdb_columns()
        WHERE NOT internal AND schema_name = 'main'
        UNION ALL
        SELECT function_name, comment FROM duckdb_functions() WHERE NOT internal AND schema_name = 'main'
    """)
    assert {"versions", "versions.crate", "semver_key", "dependents"} <= dict(described).keys()
    # A model without a header is given "Defined in FILE."
    assert [name for name, text in described if not text or text.startswith("Defined in ")] == []


def test_every_question_has_an_example():
    queries = " ".join(example.values[1] for example in examples("sql", PAGES))
    files = [file for folder in ("questions", "analysis") for file in (ROOT / "sql" / folder).glob("*.sql")]
    public = [file.stem for file in files if f"internal.{file.stem}" not in read(file)]
    assert public
    assert [name for name in public if not re.search(rf"\b{name}\b", queries)] == []


@pytest.mark.parametrize("name", COMMANDS)
def test_a_command_and_its_options_are_documented(name):
    manual = "\n".join(map(read, PAGES))
    assert name in manual, f"No page shows `{name}`."
    options = [option for option in COMMANDS[name].params if option.param_type_name == "option" and not option.hidden]
    spellings = [max(option.opts, key=len) for option in options]
    assert [flag for flag in spellings if not re.search(rf"{flag}(?![\w-])", manual)] == []


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_to_files(page):
    targets = re.findall(r"\]\((?!\w+:|#)([^)#\s]+)", read(page))
    assert [target for target in targets if not (page.parent / target).exists()] == []
