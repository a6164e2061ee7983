"""Each question, as given releases and expected rows. Every case also runs laterally, and in DuckDB 1.4."""

import json
import os
import subprocess

import duckdb
import pytest

from cratehouse import connect
from support import Warehouse, dep, release


def at(day):
    return {"pubtime": f"{day}T12:00:00Z"}


LIB_FEATURES = {"default": ["std"], "std": [], "fast": [], "unused": []}
GIVEN = [
    # Dependents of `lib`.
    release("lib", "0.3.0", yanked=True, **at("2024-01-01")),
    release("lib", "0.4.0", features=LIB_FEATURES | {"old": []}, **at("2024-01-03")),
    release("lib", "0.4.1", features=LIB_FEATURES | {"old": []}, **at("2024-01-13")),
    release("lib", "1.0.0", dep("lib", "^0.4", kind="dev"), features=LIB_FEATURES, **at("2024-02-12")),
    release("lib", "2.0.0-rc.1"),
    release("fresh", "1.0.0", dep("lib", "^0.4"), **at("2024-01-20")),
    release("fresh", "2.0.0", dep("lib", "^1", features=["fast"]), **at("2024-03-05")),
    release("stale", "1.0.0", dep("lib", "^0.4", default_features=False, features=["old"]), **at("2024-02-01")),
    release("gone", "1.0.0", dep("lib", "^0.4"), **at("2024-01-25")),
    release("gone", "2.0.0", **at("2024-04-01")),
    release("gone", "1.0.1", dep("lib", "^0.4"), **at("2024-05-01")),
    release("tester", "1.0.0", dep("lib", "^0.4", kind="dev"), **at("2024-02-02")),
    release("opt", "1.0.0", dep("l", package="lib", optional=True), features={"turbo": ["l?/fast"]}),
    release("stuck", "1.0.0", dep("lib", "^0.3", kind="build")),
    release("foreign", "1.0.0", dep("lib", registry="https://example.invalid/index")),
    release("app", "1.0.0", dep("fresh", "^2"), dep("stale")),
    release("above", "1.0.0", dep("tester"), dep("gone", "^2")),
    release("victim", "1.0.0", dep("stuck")),
    release("orphan", "1.0.0", dep("absent_crate")),
    release("ring-a", "1.0.0", dep("ring-b"), dep("ring-c", kind="dev")),
    release("ring-b", "1.0.0", dep("ring-a", optional=True), dep("ring-c")),
    release("ring-c"),
    release("ring-user", "1.0.0", dep("ring-a")),
    # Who keeps `dice` 1. `shuffle` has moved on, but `table` asks for a release from before that.
    release("dice", "1.0.0"),
    release("dice", "2.0.0"),
    release("shuffle", "1.0.0", dep("dice")),
    release("shuffle", "1.1.0", dep("dice", "^2"), yanked=True),
    release("shuffle", "2.0.0", dep("dice", "^1", kind="build")),
    release("shuffle", "3.0.0", dep("dice", "^2"), dep("dice", "^1", kind="dev")),
    release("shuffle", "3.1.0"),
    release("table", "1.0.0", dep("shuffle"), dep("dice"), dep("dice", kind="build", optional=True)),
    release("casino", "1.0.0", dep("table")),
    release("old-game", "1.0.0", dep("dice"), rust_version="1.9"),
    release("both", "1.0.0", dep("dice", "^2"), dep("dice1", package="dice", optional=True), rust_version="1.9"),
    # Changes. The lines are not in version order.
    release("moving", "0.10.0", dep("x", "=1.1.0"), dep("y", kind="dev"), features={"a": ["b"], "b": []}),
    release("moving", "0.9.0", dep("x"), dep("y"), features={"a": [], "c": []}),
    release("moving", "0.11.0", dep("y", kind="dev"), dep("x", "=1.1.0"), features={"b": [], "a": ["b"]}),
    # A family, a plugin that follows it weeks later, and a stranger with the same numbers on the same days.
    *(
        member
        for vers, day, later in (("0.1.0", "2023-01-01", "2023-02-01"), ("0.2.0", "2023-06-01", "2023-07-01"))
        for member in (
            release("fam-core", vers, features=LIB_FEATURES, **at(day)),
            release("fam-inner", vers, dep("fam-core", f"={vers}"), **at(day)),
            release("fam", vers, dep("fam-inner", f"^{vers}"), **at(day)),
            release("fam-side", vers, dep("fam-core", f"^{vers}")),
            release("plugin", vers, dep("fam", f"^{vers}"), **at(later)),
            release("stranger", vers, **at(day)),
        )
    ),
    release("fam-side", "0.3.0"),
    release("fam-core", "0.4.0", features=LIB_FEATURES, yanked=True),
    # Rust versions and native libraries.
    release("modest", "1.0.0", dep("between"), dep("equal"), rust_version="1.9"),
    release("between", "1.0.0", dep("demanding")),
    release("demanding", "1.0.0", rust_version="1.70.1"),
    release("equal", "1.0.0", rust_version="1.9.0"),
    release("z-sys", "1.0.0", links="z"),
    release("z-sys", "1.1.0", links="z"),
    release("zlib", "1.0.0", links="z"),
    release("zlib", "2.0.0"),
    release("alone", "1.0.0", links="alone"),
]

# A case is a macro's call with its first argument, or a view; the columns to read; and the rows, in any order.
CALLS = [
    (
        "dependents({})",
        "lib",
        "crate, version, alias, req, kind, optional",
        [
            ("fresh", "2.0.0", "lib", "^1", "normal", False),
            ("opt", "1.0.0", "l", "^1", "normal", True),
            ("stale", "1.0.0", "lib", "^0.4", "normal", False),
            ("stuck", "1.0.0", "lib", "^0.3", "build", False),
            ("tester", "1.0.0", "lib", "^0.4", "dev", False),
        ],
    ),
    (
        "dependents({}, any_release := true)",
        "lib",
        "crate || ' ' || version",
        [(f"{crate} 1.0.0",) for crate in ("fresh", "gone", "opt", "stale", "stuck", "tester")]
        + [("fresh 2.0.0",), ("gone 1.0.1",)],
    ),
    ("dependents({})", "absent_crate", "crate", [("orphan",)]),
    ("dependents({})", "app", "crate", []),
    (
        "transitive_dependents({})",
        "lib",
        "crate, version, locked_version, depth, parent",
        [
            ("app", "1.0.0", "0.4.1", 2, "stale"),
            ("app", "1.0.0", "1.0.0", 2, "fresh"),
            ("fresh", "2.0.0", "1.0.0", 1, "fresh"),
            ("stale", "1.0.0", "0.4.1", 1, "stale"),
        ],
    ),
    (
        "dependency_paths({}, 'lib')",
        "app",
        "crate, version, depth, path",
        [
            ("lib", "0.4.1", 2, ["app 1.0.0", "stale 1.0.0", "lib 0.4.1"]),
            ("lib", "1.0.0", 2, ["app 1.0.0", "fresh 2.0.0", "lib 1.0.0"]),
        ],
    ),
    ("dependency_paths('modest', {})", "demanding", "path", [(["modest 1.0.0", "between 1.0.0", "demanding 1.0.0"],)]),
    ("dependency_paths({}, 'lib')", "tester", "path", []),
    (
        "potential_dependents({})",
        "lib",
        "crate, depth, path",
        [
            *((crate, 1, [crate, "lib"]) for crate in ("fresh", "opt", "stale", "stuck")),
            ("app", 2, ["app", "fresh", "lib"]),
            ("victim", 2, ["victim", "stuck", "lib"]),
        ],
    ),
    (
        "potential_dependents({}, kinds := ['normal'], any_release := true)",
        "lib",
        "crate, depth",
        [("fresh", 1), ("gone", 1), ("opt", 1), ("stale", 1), ("app", 2), ("above", 2)],
    ),
    ("potential_dependents({}, kinds := ['dev'])", "lib", "crate", [("tester",)]),
    (
        "potential_dependents({}, kinds := ['normal', 'dev'])",
        "ring-c",
        "path",
        [(["ring-b", "ring-c"],), (["ring-a", "ring-c"],), (["ring-user", "ring-a", "ring-b", "ring-c"],)],
    ),
    (
        "dependent_versions({})",
        "lib",
        "crate, version, req, kinds, best_version, version_range, behind",
        [
            ("fresh", "2.0.0", "^1", ["normal"], "1.0.0", "1", False),
            ("opt", "1.0.0", "^1", ["normal"], "1.0.0", "1", False),
            ("stale", "1.0.0", "^0.4", ["normal"], "0.4.1", "0.4", True),
            ("stuck", "1.0.0", "^0.3", ["build"], None, "0.3", True),
            ("tester", "1.0.0", "^0.4", ["dev"], "0.4.1", "0.4", True),
        ],
    ),
    ("dependents_by_version({})", "lib", "*", [("1", 2, False), ("0.4", 2, True), ("0.3", 1, True)]),
    ("dependents_by_version({})", "absent_crate", "*", [(None, 1, None)]),
    (
        "holdouts({})",
        "lib",
        "*",
        [("stale", "1.0.0", "^0.4", "0.4", 1, False), ("stuck", "1.0.0", "^0.3", "0.3", 1, False)],
    ),
    (
        "lockfile_holdouts({})",
        "dice",
        "*",
        [
            ("shuffle", "1.0.0", "^1", 2, "1", "3.0.0"),
            ("table", "1.0.0", "^1", 2, "1", None),
            ("old-game", "1.0.0", "^1", 1, "1", None),
        ],
    ),
    ("lockfile_holdouts({})", "stale", "*", []),
    ("holdouts({})", "dice", "crate, optional", [("table", False), ("both", True), ("old-game", False)]),
    (
        "feature_impact({}, 'std')",
        "lib",
        "*",
        [
            ("fresh", "2.0.0", False, ["default"], False, ["normal"], 1),
            ("opt", "1.0.0", False, ["default"], True, ["normal"], 0),
        ],
    ),
    ("feature_impact({}, 'fast')", "lib", "crate, by_name, optional", [("fresh", True, False), ("opt", True, True)]),
    ("feature_impact({}, 'std', version_range := 0.4)", "lib", "crate, kinds", [("tester", ["dev"])]),
    ("feature_impact({}, 'unused')", "lib", "crate", []),
    ("rust_version_impact({}, '1.10')", "demanding", "*", [("modest", "1.0.0", "1.9", "1.0.0", 2, 0)]),
    ("rust_version_impact({}, '1.9.0')", "demanding", "crate", []),
    ("rust_version_impact({}, 1.70)", "dice", "crate, locked_version", [("both", "2.0.0")]),
    (
        "feature_requests({})",
        "lib",
        "crate, kind, feature, via_feature",
        [
            ("fresh", "normal", "default", None),
            ("fresh", "normal", "fast", None),
            ("opt", "normal", "default", None),
            ("opt", "normal", "fast", "turbo"),
            ("stale", "normal", "old", None),
            ("stuck", "build", "default", None),
            ("tester", "dev", "default", None),
        ],
    ),
    (
        "feature_usage({})",
        "lib",
        "*",
        [
            ("default", 4, 4, True),
            ("fast", 2, 1, True),
            ("old", 1, 1, False),
            ("std", 0, 0, True),
            ("unused", 0, 0, True),
        ],
    ),
    ("dependents_without_defaults({})", "lib", "*", [("stale", "1.0.0", "normal", ["old"])]),
    (
        "release_changes({})",
        "moving",
        "version, previous_version, subject, change, item, kind, old_value, new_value",
        [
            ("0.10.0", "0.9.0", "dependency", "repinned", "x", "normal", "^1", "=1.1.0"),
            ("0.10.0", "0.9.0", "dependency", "removed", "y", "normal", "^1", None),
            ("0.10.0", "0.9.0", "dependency", "added", "y", "dev", None, "^1"),
            ("0.10.0", "0.9.0", "feature", "changed", "a", None, "", "b"),
            ("0.10.0", "0.9.0", "feature", "added", "b", None, None, ""),
            ("0.10.0", "0.9.0", "feature", "removed", "c", None, "", None),
        ],
    ),
    (
        "release_cadence({})",
        "lib",
        "crate, release_count, last_published_at::VARCHAR, median_gap_days, longest_gap_days",
        [("lib", 4, "2024-02-12 12:00:00", 10.0, 30.0)],
    ),
    ("release_cadence({})", "stale", "release_count, median_gap_days", [(1, None)]),
    ("lockstep_crates({})", "fam", "*", [(crate, 2, 1.0, "0.2.0") for crate in ("fam-core", "fam-inner", "fam-side")]),
    ("lockstep_crates({})", "stranger", "*", []),
    (
        # `gone` leaves in April, and its backport in May does not bring it back.
        "dependents_by_month({})",
        "lib",
        "strftime(month, '%Y-%m'), dependent_count",
        [("2024-01", 2), ("2024-02", 4), ("2024-03", 4), ("2024-04", 3), ("2024-05", 3)],
    ),
    ("dependents_by_month({})", "app", "dependent_count", []),
]
VIEWS = [
    (
        "broken_by_yanks",
        "crate, version, yanked, dependent_count",
        [("stuck", "1.0.0", False, 1), ("victim", "1.0.0", False, 0)],
    ),
    ("rust_version_conflicts", "*", [("modest", "1.0.0", "1.9", "demanding", "1.0.0", "1.70.1", 2)]),
    (
        "rust_version_distribution",
        "*",
        [("1.9", 4, 0.8), ("1.70", 1, 1.0), (None, len({record["name"] for record in GIVEN}) - 5, None)],
    ),
    ("duplicate_packages", "*", [("app", "1.0.0", "lib", ["0.4.1", "1.0.0"])]),
    ("shared_links", "*", [("z", "z-sys", "1.1.0", True, 2), ("z", "zlib", "1.0.0", False, 2)]),
]


def direct(call, name, columns):
    return f"SELECT {columns} FROM {call.format(repr(name))}"


def lateral(call, name, columns):
    """Asks about two crates at once, from a column named like one that the macro reads."""
    answers = f"SELECT crate_place, answer.* FROM (VALUES (1, '{name}'), (2, 'fam-core')) AS asked (crate_place, crate)"
    answers += f", {call.format('crate')} AS answer"
    # The list keeps the filter from removing the other crate before the call.
    rows = f"SELECT unnest(list(answers) FILTER (crate_place = 1), max_depth := 2) FROM ({answers}) AS answers"
    return f"SELECT {columns} FROM (SELECT * EXCLUDE (crate_place) FROM ({rows}))"


CASES = {
    f"{call.format(name)} {form.__name__}": (form(call, name, columns), rows)
    for call, name, columns, rows in CALLS
    for form in (direct, lateral)
} | {view: (f"SELECT {columns} FROM {view}", rows) for view, columns, rows in VIEWS}
MACROS = sorted({call for call, *_ in CALLS if ":=" not in call})


def unordered(rows):
    return sorted(map(json.dumps, rows))


@pytest.fixture(scope="module")
def given(tmp_path_factory):
    return Warehouse(tmp_path_factory.mktemp("questions") / "data").load(*GIVEN)


@pytest.fixture(scope="module")
def db(given):
    with connect(given.data) as connection:
        yield connection


@pytest.mark.parametrize("case", CASES)
def test_answer(db, case):
    query, expected = CASES[case]
    assert unordered(db.execute(query).fetchall()) == unordered(expected)


@pytest.mark.skipif("CRATEHOUSE_OLD_PYTHON" not in os.environ, reason="needs a Python that has DuckDB 1.4")
def test_answers_in_the_oldest_duckdb(given):
    script = """if True:
        import duckdb, json, sys
        assert duckdb.__version__.startswith("1.4.")
        db = duckdb.connect(sys.argv[1], read_only=True)
        def answer(query):
            try:
                return db.execute(query).fetchall()
            except duckdb.Error as error:
                return [str(error)]
        json.dump({case: answer(query) for case, (query, _) in json.load(sys.stdin).items()}, sys.stdout)
    """
    command = [os.environ["CRATEHOUSE_OLD_PYTHON"], "-c", script, given.data / "warehouse.duckdb"]
    refusals = {call: (direct(call, "nope", "*"), []) for call in MACROS}
    answers = json.loads(subprocess.check_output(command, input=json.dumps(CASES | refusals), text=True))
    assert [call for call in refusals if "no crate named `nope`" not in str(answers.pop(call))] == []
    assert {case: rows for case, rows in answers.items() if unordered(rows) != unordered(CASES[case][1])} == {}


@pytest.mark.parametrize("columns", ["*", "count(*)"])
@pytest.mark.parametrize("call", MACROS)
def test_an_unknown_crate_is_an_error_that_names_it(db, call, columns):
    # The optimizer treats a name outside the files' statistics differently.
    for name in ("nope", "zzz"):
        with pytest.raises(duckdb.Error, match=f"no crate named `{name}`"):
            db.execute(direct(call, name, columns)).fetchall()


@pytest.mark.parametrize("call", MACROS)
def test_an_unknown_crate_is_an_error_where_there_is_nothing_to_join(bare, call):
    with pytest.raises(duckdb.Error, match="no publish times" if "month" in call else "no crate named `nope`"):
        bare.rows(direct(call, "nope", "*"))


@pytest.fixture(scope="module")
def bare(tmp_path_factory):
    """No dependency, feature or publish time."""
    return Warehouse(tmp_path_factory.mktemp("bare") / "data").load(release("lib"), release("modest"))


@pytest.mark.parametrize(
    ("call", "message"),
    [
        ("dependents('Fam_Core')", "Did you mean `fam-core`"),
        ("dependents(NULL)", "no crate named NULL"),
        ("release_changes('absent_crate')", "no crate named `absent_crate`"),
        ("potential_dependents('lib', kinds := ['test'])", "no kind `test`"),
        ("feature_impact('lib', 'old')", "in the range 1 has a feature `old`"),
        ("feature_impact('app', 'none')", "has a feature `none`"),
        ("feature_impact('lib', 'std', version_range := '0.4.1')", "no release in the range `0.4.1`"),
        ("rust_version_impact('app', 'stable')", "`stable` is not a Rust version"),
        ("release_cadence('app')", "no publish times for `app`"),
    ],
)
def test_refusal(db, call, message):
    with pytest.raises(duckdb.Error, match=message):
        db.execute(f"FROM {call}").fetchall()


@pytest.mark.parametrize("macro", ["release_cadence", "dependents_by_month"])
def test_a_question_about_time_needs_publish_times(bare, macro):
    with pytest.raises(duckdb.Error, match="no publish times"):
        bare.rows(f"FROM {macro}('lib')")


def test_a_column_may_be_named_like_the_parameter(db):
    query = "SELECT name, count(*) FROM (VALUES ('lib'), ('stale')) AS asked (name), dependents(name) GROUP BY name"
    assert dict(db.execute(query).fetchall()) == {"lib": 5, "stale": 1}


def test_views_of_a_registry_with_nothing_to_report(bare):
    assert {view: bare.rows(f"FROM {view}") for view, *_ in VIEWS if bare.rows(f"FROM {view}")} == {
        "rust_version_distribution": [(None, 2, None)]
    }


def test_descriptions_name_the_columns_that_macros_return(db):
    for call in MACROS:
        name = call.partition("(")[0]
        [(description,)] = db.execute(
            "SELECT comment FROM duckdb_functions() WHERE function_name = ?", [name]
        ).fetchall()
        assert f"Columns: `{', '.join(db.sql(direct(call, 'lib', '*')).columns)}`" in description


def test_cubecl_hip_turns_to_exact_pins(sample):
    query = "SELECT DISTINCT version FROM release_changes('cubecl-hip') WHERE old_value ^@ '^' AND new_value ^@ '='"
    assert sample.column(query) == ["0.9.0-pre.3"]


def test_the_cubecl_family_is_in_lockstep(sample):
    assert sample.column("SELECT crate FROM lockstep_crates('cubecl-hip') ORDER BY crate") == [
        "cubecl-convolution",
        "cubecl-ir",
    ]
