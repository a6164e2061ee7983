"""One small registry holds every case, and the real Cargo judges each answer."""

import duckdb
import pytest

from cargo_oracle import cargo_graph, cargo_lock
from resolution_support import REGISTRY, at, graph_of, plain_rows
from support import Warehouse, dep, release, write_index


@pytest.fixture(scope="module")
def index(tmp_path_factory):
    return write_index(tmp_path_factory.mktemp("index"), REGISTRY)


@pytest.fixture(scope="module")
def registry(index, tmp_path_factory):
    return Warehouse(tmp_path_factory.mktemp("data")).build(index)


@pytest.fixture(params=["solver", "plain"])
def ask(request, registry):
    """Runs a query on a connection of Cratehouse, and then in plain DuckDB."""
    return registry.rows if request.param == "solver" else lambda *query: plain_rows(registry, *query)


def lockfile(warehouse, root):
    return dict(warehouse.rows("SELECT crate || ' ' || version, depth FROM lockfiles WHERE root = ?", [root]))


@pytest.mark.parametrize(
    ("root", "below"),
    [
        ("plain", {"leaf 1.1.0": 1, "extra 1.0.0": 1}),
        ("both", {"leaf 1.1.0": 1, "leaf 2.0.0": 1}),
        ("gated", {}),
        ("weak", {"extra 1.0.0": 1}),
        ("bare", {"weak 1.0.0": 1}),
        ("unified", {"gated 1.0.0": 1, "farther 1.0.0": 1, "far 1.0.0": 2, "extra 1.0.0": 2}),
        ("pinned", {"plain 1.0.0": 1, "pinner 1.0.0": 1, "leaf 1.0.0": 2, "extra 1.0.0": 2}),
        ("spared", {"trap 1.0.0": 1}),
        ("lacking", {"leaf 1.0.0": 1}),
        ("detour", {"flaky 1.0.0": 1}),
        ("capped", {"capper 1.0.0": 1, "leaf 1.1.0": 1}),
    ],
)
def test_exact_lockfiles_are_cargos(registry, index, root, below):
    assert registry.rows("SELECT status, reason FROM resolutions WHERE crate = ?", [root]) == [("exact", None)]
    assert lockfile(registry, root) == {f"{root} 1.0.0": 0} | below == cargo_lock(index, root, "1.0.0")


@pytest.mark.parametrize(
    ("root", "code", "reason"),
    [
        ("orphan", "absent_crate", "orphan 1.0.0 needs absent ^1, and that crate is absent from this index"),
        ("premature", "no_match", "premature 1.0.0 needs leaf ^3, and no release matches"),
        ("stuck", "yanked", "stuck 1.1.0 needs leaf ^1.2, and every release that matches is yanked"),
        (
            "beyond",
            "yanked",
            "stuck 1.0.0 needs leaf =1.2.0, and every release that matches is yanked "
            "(beyond 1.0.0 -> behind 1.0.0 -> stuck 1.0.0)",
        ),
        ("trapped", "absent_crate", "trap 1.0.0 needs absent ^1, and that crate is absent from this index"),
        ("invalid", "invalid_root", "invalid 1.0.0 is invalid: the feature `a` includes `nothing`"),
        ("wishful", "missing_feature", "wishful 1.0.0 needs leaf ^1, and leaf 1.1.0 has no feature `never`"),
        (
            "clash",
            "version_conflict",
            "version conflict: pinner 1.0.0 needs leaf =1.0.0 (clash 1.0.0 -> pinner 1.0.0), "
            "but clash 1.0.0 needs leaf ^1.1 and got leaf 1.1.0",
        ),
        (
            "linked",
            "links_conflict",
            "links conflict: linked 1.0.0 needs native ^2, but linked 1.0.0 needs native ^1 and got native 1.0.0, "
            "which also links `z`",
        ),
        ("hen", "cycle", "dependency cycle: hen 1.0.0 -> egg 1.0.0 -> hen 1.0.0"),
        ("farm", "cycle", "dependency cycle: hen 1.0.0 -> egg 1.0.0 -> hen 1.0.0"),
        ("admirer", "cycle", "vain 1.0.0 has a feature `me` that enables itself (admirer 1.0.0 -> vain 1.0.0)"),
    ],
)
def test_unresolvable_crates_fail_in_cargo_too(registry, index, root, code, reason):
    [(version, *verdict, found)] = registry.rows(
        "SELECT version, status, reason_code, reason FROM resolutions WHERE crate = ?", [root]
    )
    assert verdict == ["unresolvable", code]
    assert found.startswith(reason)
    assert cargo_lock(index, root, version) is None


def test_only_another_registry_makes_a_lockfile_approximate(registry):
    assert registry.rows("SELECT reason_code, reason FROM resolutions WHERE status = 'approximate'") == [
        ("other_registry", "foreign 1.0.0 needs leaf ^1, and it comes from another registry")
    ]


def test_a_lockfile_has_features(registry):
    query = "SELECT crate, features FROM lockfiles WHERE root = ?"
    assert dict(registry.rows(query, ["weak"])) == {"weak": ["default"], "extra": ["std"]}
    assert dict(registry.rows(query, ["far"])) == {"far": [], "gated": ["extra", "more"], "extra": []}


def test_a_lockfile_has_an_edge_for_each_declaration(ask):
    assert ask("FROM lockfile_edges WHERE root IN ('far', 'plain', 'user') ORDER BY ALL") == [
        ("far", "1.0.0", "far", "1.0.0", "gated", "1.0.0", "^1", "normal", None, False),
        ("far", "1.0.0", "gated", "1.0.0", "extra", "1.0.0", "^1", "normal", None, True),
        ("plain", "1.0.0", "plain", "1.0.0", "extra", "1.0.0", "^1", "normal", "cfg(windows)", False),
        ("plain", "1.0.0", "plain", "1.0.0", "leaf", "1.1.0", "^1", "normal", None, False),
        ("user", "1.0.0", "user", "1.0.0", "leaf", "1.1.0", "^1", "build", None, False),
        ("user", "1.0.0", "user", "1.0.0", "leaf", "1.1.0", "^1.1", "normal", None, False),
        ("user", "1.0.0", "user", "1.0.0", "modern", "1.2.0", "^1", "normal", None, False),
    ]


def test_what_did_resolve_is_listed(registry):
    assert lockfile(registry, "orphan") == {"orphan 1.0.0": 0, "leaf 1.1.0": 1}
    assert lockfile(registry, "withdrawn") == {"withdrawn 1.0.0": 0, "leaf 1.1.0": 1}


def test_parents_give_a_shortest_path(registry):
    parents = registry.rows("SELECT crate, parent FROM lockfiles WHERE root = 'unified'")
    assert dict(parents) == {
        "unified": None,
        "gated": "unified",
        "farther": "unified",
        "far": "farther",
        "extra": "gated",
    }


def test_resolve_agrees_with_lockfiles(ask):
    stored = """
        SELECT root, locked.crate, locked.version, depth, status, reason, reason_code, features, (
            SELECT coalesce(list_sort(list(DISTINCT dependency || ' ' || dependency_version)), [])
            FROM lockfile_edges AS edge
            WHERE (edge.root, edge.crate, edge.version) = (locked.root, locked.crate, locked.version)
        ), is_built
        FROM lockfiles AS locked JOIN resolutions ON resolutions.crate = root ORDER BY ALL"""
    assert ask("SELECT t.crate, r.* FROM crates AS t, resolve(t.crate) AS r ORDER BY ALL") == ask(stored)


def test_resolve_takes_columns_as_arguments(ask):
    counts = """
        SELECT t.crate, count(*)
        FROM (FROM resolutions WHERE crate IN ('plain', 'pinned')) AS t, resolve(crate, version)
        GROUP BY ALL"""
    assert dict(ask(counts)) == {"plain": 3, "pinned": 5}


def test_a_crate_with_no_release_by_then_gives_no_rows(ask):
    dated = """
        SELECT year(day), r.version
        FROM (VALUES (DATE '2019-01-01'), ('2021-01-01'), ('2024-01-01')) AS days(day),
            resolve('leaf', as_of := day) AS r"""
    assert dict(ask(dated)) == {2021: "1.0.0", 2024: "2.0.0"}


@pytest.mark.parametrize(
    ("rust", "chosen"), [("1.70", "1.0.0"), ("1.70.1", "1.2.0"), ("1.56", "1.0.0"), ("1.40", "1.2.0")]
)
def test_a_rust_version_prefers_the_releases_that_it_can_build(registry, index, rust, chosen):
    graph = graph_of(registry.rows("FROM resolve('user', for_rust := ?)", [rust]))
    assert f"modern {chosen}" in graph
    assert graph == cargo_graph(index, "user", "1.0.0", rust_version=rust)


@pytest.mark.parametrize(
    ("call", "code"),
    [
        ("'pinned', with_defaults := false", "version_conflict"),
        ("'capped', with_defaults := false", "version_conflict"),
        ("'linked', with_defaults := false", "links_conflict"),
        ("'lacking', with_defaults := false", "missing_feature"),
        ("'detour', with_defaults := false", "absent_crate"),
        ("'farm', with_defaults := false", "cycle"),
        ("'foreign', with_defaults := false", "other_registry"),
        ("'user', for_rust := '1.60'", "search_limit"),
    ],
)
def test_plain_duckdb_promises_nothing_where_cargo_would_choose_again(registry, call, code):
    [(*verdict, reason)] = plain_rows(registry, f"SELECT DISTINCT status, reason_code, reason FROM resolve({call})")
    assert verdict == ["approximate", code]
    assert "`cratehouse sql`" in reason


@pytest.mark.parametrize(
    ("call", "packages"),
    [
        ("'gated', with_features := ['more']", {"gated 1.0.0", "extra 1.0.0"}),
        ("'weak', with_defaults := false", {"weak 1.0.0"}),
        ("'leaf', '1.2.0'", {"leaf 1.2.0"}),
        ("'leaf', as_of := '2022-06-01'", {"leaf 1.1.0"}),
        ("'pinner', as_of := DATE '2020-01-01'", {"pinner 1.0.0", "leaf 1.0.0"}),
        ("'plain', as_of := '2021-12-31 23:59:59'", {"plain 1.0.0", "leaf 1.0.0", "extra 1.0.0"}),
        ("'plain', as_of := '2022-01-01T01:00:00+02:00'", {"plain 1.0.0", "leaf 1.0.0", "extra 1.0.0"}),
        ("'plain', as_of := TIMESTAMPTZ '2021-12-31 22:00:00-02'", {"plain 1.0.0", "leaf 1.1.0", "extra 1.0.0"}),
    ],
)
def test_resolve_follows_its_arguments(ask, call, packages):
    found = ask(f"SELECT crate || ' ' || version, status FROM resolve({call})")
    assert set(found) == {(package, "exact") for package in packages}


def test_a_requirement_that_nothing_met_yet_is_unresolvable(registry, index):
    assert registry.rows("SELECT status, reason FROM resolve('eager', as_of := '2021-01-01')") == [
        ("unresolvable", "eager 1.0.0 needs leaf ^1.1, and no candidate was published by then")
    ]
    assert cargo_lock(index, "eager", "1.0.0", as_of=at(2021)) is None


@pytest.mark.parametrize(
    ("call", "message"),
    [
        ("resolve('nope')", "no crate named `nope`"),
        ("resolve('leaf', '9.0.0')", "`leaf` has no version `9.0.0`"),
        ("resolve('gated', with_features := ['more', 'most'])", "has no feature `most`"),
        ("resolve('leaf', '2.0.0', as_of := '2021-01-01')", "was not published by 2021-01-01"),
        ("resolve('user', for_rust := 'stable')", "`stable` is not a Rust version"),
        ("resolve(NULL)", "no crate named NULL"),
        ("transitive_dependents_at('nope', '2021-01-01')", "no crate named `nope`"),
        ("enabled_features('gated', '1.0.0', ['most'])", "has no feature `most`"),
        ("enabled_dependencies('nope', '1.0.0')", "no crate named `nope`"),
        ("yank_impact('leaf', '9.0.0')", "has no version `9.0.0`"),
    ],
)
def test_the_unknown_is_an_error(ask, call, message):
    for query in (f"FROM {call}", f"SELECT count(*) FROM {call}"):
        with pytest.raises(duckdb.Error, match=message):
            ask(query)


def test_as_of_needs_publish_times(warehouse):
    warehouse.load(release("dated", "1.0.0", dep("undated"), pubtime=at(2020)), release("undated"))
    calls = ["resolve('dated', as_of := ?)", "resolve('undated', as_of := ?)", "transitive_dependents_at('undated', ?)"]
    for call in calls:
        for rows in (Warehouse.rows, plain_rows):
            with pytest.raises(duckdb.Error, match=r"no publish times for `undated"):
                rows(warehouse, f"FROM {call}", ["2021-01-01"])


def test_the_sample_names_its_absent_crates(sample):
    assert sample.rows("SELECT DISTINCT status, reason LIKE '%absent from this index' FROM resolutions") == [
        ("unresolvable", True)
    ]


@pytest.mark.parametrize(
    ("yanked", "broken"),
    [
        ("'gated', '1.0.0'", ["far", "farther", "unified"]),
        ("'tool', '1.0.0'", []),
        ("'flaky', '1.1.0'", []),
        ("'pinner', '1.0.0'", ["pinned"]),
    ],
)
def test_yank_impact(ask, yanked, broken):
    assert ask(f"SELECT list(crate) FROM yank_impact({yanked})") == [(broken or None,)]


def test_yank_impact_solves_again(registry):
    """`far` needs `extra` through a feature of another crate, and `detour` is left with a dead end."""
    query = "SELECT crate FROM yank_impact(?, '1.0.0')"
    assert registry.column(query, ["extra"]) == ["far", "farther", "pinned", "plain", "unified", "weak"]
    assert registry.column(query, ["flaky"]) == ["detour"]
    assert plain_rows(registry, query, ["extra"]) == [("pinned",), ("plain",), ("weak",)]


def test_broken_by_yanks(registry):
    assert sorted(registry.column("SELECT crate FROM broken_by_yanks")) == ["behind", "beyond", "stuck"]


def test_transitive_dependents_at(ask):
    query = "SELECT crate, locked_versions, depth FROM transitive_dependents_at('leaf', ?) WHERE crate IN ?"
    roots = ["both", "leaf", "plain", "tool"]
    assert ask(query, ["2019-01-01", roots]) == []
    assert ask(query, ["2021-01-01", roots]) == [("both", ["1.0.0"], 1), ("plain", ["1.0.0"], 1)]
    assert ask(query, ["2024-01-01", roots]) == [("both", ["1.1.0", "2.0.0"], 1), ("plain", ["1.1.0"], 1)]


def test_transitive_dependents_at_today_are_the_transitive_dependents(registry):
    for name in ("leaf", "extra", "hen"):
        then = "SELECT crate, version, unnest(locked_versions) FROM transitive_dependents_at(?, '2030-01-01')"
        now = "SELECT crate, version, locked_version FROM transitive_dependents(?)"
        assert sorted(registry.rows(then, [name])) == sorted(registry.rows(now, [name])) != []


def test_a_reader_whose_duckdb_hashes_differently_gets_the_same_rows(registry):
    queries = ["FROM resolve('unified', with_defaults := false)", "FROM yank_impact('gated', '1.0.0')"]
    with duckdb.connect(registry.data / "warehouse.duckdb", read_only=True) as db:
        before = [db.execute(query).fetchall() for query in queries]
        db.execute(
            "CREATE TEMP MACRO hash(a) AS md5_number_lower(a::VARCHAR), (a, b) AS md5_number_lower(concat(a, ' ', b))"
        )
        assert [db.execute(query).fetchall() for query in queries] == before
    assert all(len(rows) > 1 for rows in before)
