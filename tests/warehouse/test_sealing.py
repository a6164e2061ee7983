"""No CTE, table, view or macro of the user's changes one of our views or macros."""

import re
from contextlib import closing

import duckdb
import pytest

import cratehouse
from catalog_support import as_text, full_warehouse, in_old_duckdb, needs_old_duckdb, public_sources
from cratehouse.common import shipped
from cratehouse.models.sql_files import our_models
from support import ROOT, in_process

pytestmark = pytest.mark.slow

SEARCH_PATH = "SET search_path = 'memory.main,x.main,x.internal'"


@pytest.fixture(scope="module")
def full(tmp_path_factory):
    return full_warehouse(tmp_path_factory.mktemp("sealing"))


def our_words():
    """Each name of a table or a CTE in our SQL, among other words."""
    text = " ".join(file.read_text() for file in shipped.model_files())
    return sorted(
        set(re.findall(r"(?:FROM|JOIN) ([a-z_]+)\b(?![.(])", text)) | set(re.findall(r"(\w+) AS [(MN]", text))
    )


def under_ctes(warehouse):
    """For each macro, a query under a CTE of each of our names."""
    names = dict.fromkeys(f'"{each.lower()}"' for each in our_words())
    ctes = ", ".join(f"{name} AS (SELECT 'mine' AS note)" for name in names)
    sources = public_sources(warehouse)
    return {as_text(source): f"WITH {ctes} {as_text(source)}" for name, source in sources.items() if "(" in name}


def hiding(warehouse, temporary):
    """Statements that make a table or a macro under each public name of ours, and under some of DuckDB's own."""
    names = [*public_sources(warehouse), "lower()", "count_if()", "regexp_matches()", "list_transform()", "error()"]
    table_macros = {f"{model.name}()" for model in our_models() if model.kind == "table macro"}
    return [
        f"CREATE OR REPLACE {temporary} MACRO {name} AS {'TABLE SELECT' * (name in table_macros)} 'mine'"
        if "(" in name
        else f"CREATE {temporary} TABLE {name} AS SELECT 'mine' AS note"
        for name in names
    ]


def plain(warehouse):
    return duckdb.connect(warehouse.data / "warehouse.duckdb", read_only=True)


def plainly_attached(warehouse):
    return duckdb.connect().execute(f"ATTACH '{warehouse.data}/warehouse.duckdb' AS x (READ_ONLY); {SEARCH_PATH}")


def connected(warehouse):
    return cratehouse.connect(warehouse.data)


def attached(warehouse):
    cratehouse.attach(db := duckdb.connect(), warehouse.data, alias="x")
    return db


def exported(warehouse):
    file = warehouse.data.with_name("exported.duckdb")
    assert in_process("export", "warehouse", file, "--private", "--data", warehouse.data).returncode == 0
    return cratehouse.connect(file)


@pytest.mark.parametrize("opened", [plain, plainly_attached, connected, attached, exported])
def test_a_cte_changes_no_macro(full, opened):
    with closing(opened(full)) as db:
        for query, with_ctes in under_ctes(full).items():
            assert db.execute(with_ctes).fetchall() == db.execute(query).fetchall(), query


@pytest.mark.parametrize(
    ("opened", "temporary"), [(plain, "TEMP"), (connected, "TEMP"), (plainly_attached, ""), (attached, "")]
)
def test_a_table_or_a_macro_changes_no_view_and_no_macro(full, opened, temporary):
    sources, statements = public_sources(full), hiding(full, temporary)
    with closing(opened(full)) as db:
        database = "x" if not temporary else db.sql("SELECT current_database()").fetchall()[0][0]
        queries = [as_text(re.sub(r"^(\(SELECT )?", rf'\1"{database}".main.', each)) for each in sources.values()]
        expected = [db.execute(query).fetchall() for query in queries]
        db.execute(";".join(statements))
        assert [db.execute(query).fetchall() for query in queries] == expected


@needs_old_duckdb
def test_the_same_holds_in_duckdb_1_4(full):
    queries, file = under_ctes(full), full.data / "warehouse.duckdb"
    answers = in_old_duckdb(":memory:", [f"ATTACH '{file}' AS x (READ_ONLY)", SEARCH_PATH, *queries, *queries.values()])
    assert [answers[each] for each in queries.values()] == [answers[each] for each in queries]
    sources = [
        "warehouse.main.exposure",
        "warehouse.main.holdouts('syn')",
        "warehouse.main.resolve('serde', '1.0.100')",
    ]
    answers = in_old_duckdb(file, [";".join(hiding(full, "TEMP")) + "; SELECT 1", *map(as_text, sources)])
    with plain(full) as db:
        assert list(answers.values()) == [[(1,)], *(db.execute(as_text(each)).fetchall() for each in sources)]


@pytest.mark.parametrize(
    ("cte", "call"), [("options", "dependents({})"), ("the_options", "resolve({})"), ("args", "feature_usage({})")]
)
def test_an_argument_reads_the_users_cte_and_not_one_inside_the_macro(full, cte, call):
    query = f"WITH {cte} AS (SELECT 'serde' AS wanted) " + as_text(call.format(f"(SELECT wanted FROM {cte})"))
    with plain(full) as db:
        assert db.execute(query).fetchall() == db.execute(as_text(call.format("'serde'"))).fetchall() != []


def test_each_view_reads_without_a_search_path(full):
    with duckdb.connect() as db:
        db.execute(f"ATTACH '{full.data}/warehouse.duckdb' AS x (READ_ONLY)")
        for view in (name for name in public_sources(full) if "(" not in name):
            assert db.execute(as_text(f"x.{view}")).fetchall() == full.rows(as_text(view))


def test_a_model_with_a_cte_named_crates_gives_all_dependents(warehouse):
    case = ROOT / "tests/fixtures/cases/cte-seen-inside-macro"
    warehouse.build(case / "index", models=case / "models")
    for model in ("leaf_users", "leaf_users_renamed"):
        assert warehouse.rows(f"FROM {model} ORDER BY crate") == [("root", True), ("user", False)]
    shown = in_process("preview", "--data", warehouse.data).stdout
    assert len(re.findall(r"user +false", shown)) == 2
