"""The analytic views on a registry that is small enough to work out by hand. Each case also runs in plain DuckDB."""

from datetime import date, datetime

import duckdb
import pytest

from advisory_support import advisory, write_advisories
from catalog_support import as_text, in_old_duckdb, needs_old_duckdb
from cratehouse import connect
from manual_registry import dated
from support import Warehouse, dep, release

pytestmark = pytest.mark.slow

GIVEN = [
    dated("lib", "1.0.0", "2024-01-01"),
    dated("lib", "1.1.0", "2024-01-11"),
    dated("lib", "1.2.0", "2024-01-21", yanked=True),
    dated("lib", "2.0.0-rc.1", "2024-01-25"),
    dated("lib", "2.0.0", "2024-01-31"),
    dated("lib", "2.1.0", "2024-04-10"),
    dated("lib", "3.0.0-alpha", "2024-04-20"),
    # A backport, which is newer than the default version.
    dated("lib", "0.9.9", "2024-04-30"),
    dated("pinned", "1.0.0", "2024-01-02", dep("lib", "=1.0.0"), dep("lib", "=1.0.0", target="cfg(unix)")),
    dated("twice", "1.0.0", "2024-01-12", dep("lib"), dep("old", "^0.9", package="lib"), dep("absent", kind="dev")),
    dated("early", "1.0.0", "2024-04-21", dep("lib", "=3.0.0-alpha")),
    dated("broken", "1.0.0", "2024-01-03", dep("absent"), dep("lib", "^7")),
    # `std` locks `weak`, and only the feature `weak` builds it.
    dated(
        "idle",
        "1.0.0",
        "2024-04-11",
        dep("weak", optional=True),
        features={"default": ["std"], "std": ["weak?/std"]},
    ),
    dated("weak", "1.0.0", "2024-01-04", features={"std": []}),
    dated("weak", "2.0.0", "2024-04-12"),
    dated("app", "1.0.0", "2024-01-05", dep("lib"), dep("gone"), dep("old", "^0.9", package="lib")),
    dated("app", "1.1.0", "2024-01-30", dep("lib"), dep("gone")),
    dated("app", "1.2.0", "2024-04-01", dep("lib")),
    dated("app", "2.0.0", "2024-04-15", dep("lib", "^2"), dep("idle"), dep("windows", target="cfg(windows)")),
    dated("gone", "1.0.0", "2024-01-06"),
    dated("windows", "1.0.0", "2024-01-07"),
    dated("tester", "1.0.0", "2024-01-08", dep("lib", kind="dev")),
    dated("tester", "1.0.1", "2024-02-02"),
    dated("open", "1.0.0", "2024-01-09", dep("lib", ">=1")),
]
ADVISORIES = [
    advisory("OLD", "lib", [">= 2.0.0"], ["< 1.0.0"], aliases=["CVE-2024-0001"]),
    advisory("NEW", "lib", unaffected=["< 2.1.0"]),
    advisory("WEAK", "weak"),
]
LAG_OF = "SELECT * EXCLUDE (crate) FROM requirement_lag WHERE crate = "
CASES = {
    "FROM reach WHERE crate IN ('lib', 'weak', 'app', 'broken')": [
        ("app", 0, 0),
        ("broken", 0, 0),
        ("lib", 5, 5),
        ("weak", 0, 2),
    ],
    LAG_OF + "'pinned'": [("lib", "=1.0.0", "1.0.0", "2.1.0", 3, 100)],
    LAG_OF + "'twice'": [("lib", "^0.9", "0.9.9", "2.1.0", 4, 0), ("lib", "^1", "1.1.0", "2.1.0", 2, 90)],
    LAG_OF + "'early'": [("lib", "=3.0.0-alpha", "3.0.0-alpha", "2.1.0", 0, 0)],
    LAG_OF + "'broken'": [("absent", "^1", None, None, None, None), ("lib", "^7", None, "2.1.0", None, None)],
    LAG_OF + "'tester'": [],
    "FROM lockfile_lag WHERE root IN ('twice', 'idle', 'broken')": [
        ("broken", 1, 0, 0),
        ("idle", 1, 0, 0),
        ("twice", 3, 2, 90 / 365.25),
    ],
    "FROM registry_by_month": [
        (date(2024, 1, 1), 10, 15, 10, 0, 0),
        (date(2024, 2, 1), 0, 1, 1, 0, 0),
        (date(2024, 3, 1), 0, 0, 0, None, None),
        (date(2024, 4, 1), 2, 8, 5, 0.5, 0),
    ],
    "FROM upgrade_diff('app', '1.1.0', '2.0.0')": [
        ("app", "moved", "1.1.0", "2.0.0", [], []),
        ("gone", "removed", "1.0.0", None, [], []),
        ("idle", "added", None, "1.0.0", [], []),
        ("lib", "moved", "1.1.0", "2.1.0", ["OLD"], ["NEW"]),
        ("windows", "added", None, "1.0.0", [], []),
    ],
    # Two old versions are left, so neither is paired with the new one.
    "FROM upgrade_diff('app', '1.0.0', NULL) WHERE crate = 'lib'": [
        ("lib", "added", None, "2.1.0", [], ["NEW"]),
        ("lib", "removed", "0.9.9", None, [], []),
        ("lib", "removed", "1.1.0", None, ["OLD"], []),
    ],
    "FROM upgrade_diff('app', '1.0.0', '1.1.0') WHERE crate = 'lib'": [("lib", "removed", "0.9.9", None, [], [])],
    "FROM upgrade_diff('app', '2.0.0', '2.0.0')": [],
    "FROM time_to_fix('OLD')": [
        ("app", "2.0.0", datetime(2024, 4, 15, 12), 75),
        ("pinned", None, None, None),
        ("tester", "1.0.1", datetime(2024, 2, 2, 12), 2),
        ("twice", None, None, None),
    ],
    "SELECT crate FROM time_to_fix('OLD', kinds := ['dev'])": [("tester",)],
    "FROM time_to_fix('WEAK')": [],
}


def built(folder, releases, **inputs):
    return Warehouse(folder / "data").load(*releases, **inputs)


@pytest.fixture(scope="module")
def given(tmp_path_factory):
    folder = tmp_path_factory.mktemp("analysis")
    return built(folder, GIVEN, advisories=write_advisories(folder / "db", *ADVISORIES))


@pytest.fixture(scope="module", params=["with the solver", "in plain DuckDB"])
def db(given, request):
    with connect(given.data) if "solver" in request.param else duckdb.connect() as connection:
        if "plain" in request.param:
            connection.execute(f"ATTACH '{given.data}/warehouse.duckdb' AS crates (READ_ONLY); USE crates")
        yield connection


@pytest.mark.parametrize("query", CASES)
def test_answer(db, query):
    assert db.execute(f"FROM ({query}) ORDER BY ALL").fetchall() == CASES[query]


@needs_old_duckdb
def test_answers_in_the_oldest_duckdb(given):
    queries = [as_text(f"({query})") for query in CASES]
    assert in_old_duckdb(given.data / "warehouse.duckdb", queries) == {query: given.rows(query) for query in queries}


@pytest.mark.parametrize("columns", ["*", "count(*)"])
@pytest.mark.parametrize(
    ("call", "message"),
    [
        ("upgrade_diff('nope', '1.0.0', '2.0.0')", "no crate named `nope`"),
        ("upgrade_diff('app', '1.0.0', '9.0.0')", "no version `9.0.0`"),
        ("upgrade_diff('broken', '1.0.0', '1.0.0')", "`broken 1.0.0` cannot be resolved"),
        ("time_to_fix('RUSTSEC-2099-0001')", "no advisory `RUSTSEC-2099-0001`"),
        ("time_to_fix(NULL)", "no advisory NULL"),
        ("time_to_fix('OLD', kinds := ['test'])", "no kind `test`"),
    ],
)
def test_refusal(db, call, message, columns):
    with pytest.raises(duckdb.Error, match=message):
        db.execute(f"SELECT {columns} FROM {call}").fetchall()


def test_an_upgrade_for_one_target_needs_the_solver(given):
    query = "SELECT crate FROM upgrade_diff('app', '1.2.0', '2.0.0', target := 'x86_64-unknown-linux-gnu')"
    assert given.column(query) == ["app", "idle", "lib"]
    with (
        duckdb.connect(given.data / "warehouse.duckdb", read_only=True) as plain,
        pytest.raises(duckdb.Error, match="target"),
    ):
        plain.execute(query).fetchall()


def test_a_feature_holds_for_both_releases_of_an_upgrade(warehouse):
    needs = [dep("lib", req, optional=True) for req in ("^1", "^2")]
    warehouse.load(release("lib"), release("lib", "2.0.0"), *map(release, ["app"] * 2, ["1.0.0", "2.0.0"], needs))
    assert warehouse.column("SELECT crate FROM upgrade_diff('app', '1.0.0', '2.0.0')") == ["app"]
    # No advisory is loaded, so none is known to be closed or opened.
    assert warehouse.rows("FROM upgrade_diff('app', '1.0.0', '2.0.0', ['lib']) WHERE crate = 'lib'") == [
        ("lib", "moved", "1.0.0", "2.0.0", None, None)
    ]


def test_the_macros_take_columns(given):
    upgrades = "SELECT v, count(*) FROM (VALUES ('1.1.0'), ('1.2.0')) AS t (v), upgrade_diff('app', v, NULL) GROUP BY v"
    assert dict(given.rows(upgrades)) == {"1.1.0": 5, "1.2.0": 4}
    assert given.rows("SELECT advisory, count(*) FROM advisories, time_to_fix(advisory) GROUP BY ALL") == [("OLD", 4)]


def test_without_publish_times_a_figure_is_null_and_a_question_about_dates_is_an_error(tmp_path):
    undated = [{name: value for name, value in each.items() if name != "pubtime"} for each in GIVEN]
    warehouse = built(tmp_path, undated, advisories=write_advisories(tmp_path / "db", *ADVISORIES))
    assert warehouse.rows(LAG_OF + "'pinned'") == [("lib", "=1.0.0", "1.0.0", "2.1.0", 3, None)]
    assert warehouse.rows("SELECT sum(behind_count), count(libyears) FROM lockfile_lag") == [(3, 0)]
    for source in ("registry_by_month", "time_to_fix('OLD')"):
        with pytest.raises(duckdb.Error, match="no publish times"):
            warehouse.rows(f"SELECT count(*) FROM {source}")


@pytest.mark.parametrize(("id", "message"), [("OLD", "no publish times"), ("NOPE", "no advisory")])
def test_a_refusal_holds_where_there_is_nothing_to_join(warehouse, tmp_path, id, message):
    warehouse.load(release("lib"), release("lib", "2.0.0"), advisories=write_advisories(tmp_path / "db", *ADVISORIES))
    with pytest.raises(duckdb.Error, match=message):
        warehouse.rows("SELECT count(*) FROM time_to_fix(?)", [id])


def test_one_unknown_time_leaves_a_sum_unknown(tmp_path):
    releases = [*GIVEN, release("lib", "1.3.0"), release("pinned", "1.0.1", dep("lib", "=1.0.0"))]
    warehouse = built(tmp_path, releases, advisories=write_advisories(tmp_path / "db", *ADVISORIES))
    assert warehouse.rows("FROM lockfile_lag WHERE root = 'twice'") == [("twice", 3, 2, None)]
    with pytest.raises(duckdb.Error, match="no publish times for `pinned`"):
        warehouse.rows("FROM time_to_fix('OLD')")


def test_a_refresh_keeps_the_views_true(warehouse, tmp_path):
    later = [*GIVEN[1:], dated("lib", "2.2.0", "2024-06-01"), dated("new", "1.0.0", "2024-06-02", dep("weak"))]
    warehouse.load(*GIVEN).load(*later)
    fresh = built(tmp_path / "fresh", later)
    for view in ("reach", "requirement_lag", "lockfile_lag", "registry_by_month"):
        assert warehouse.rows(as_text(view)) == fresh.rows(as_text(view))
    assert warehouse.rows("FROM reach WHERE crate = 'weak'") == [("weak", 1, 3)]
