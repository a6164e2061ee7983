"""One small registry holds every case, and the real Cargo judges each answer."""

import random

import duckdb
import pytest

from cargo_oracle import cargo_lock
from cratehouse.ingest.index import planning
from cratehouse.resolution import batches, breadth_first
from support import Warehouse, dep, release, write_index


def at(year):
    return f"{year}-01-01T00:00:00Z"


REGISTRY = [
    release(name, vers, *deps, **{"pubtime": at(2020)} | fields)
    for name, vers, deps, fields in [
        ("leaf", "1.0.0", [], {"features": {"old": [], "std": []}}),
        ("leaf", "1.1.0", [], {"features": {"std": []}, "pubtime": at(2022)}),
        ("leaf", "1.2.0", [], {"yanked": True}),
        ("leaf", "1.3.0-rc.1", [], {}),
        ("leaf", "2.0.0", [], {"pubtime": at(2023)}),
        ("extra", "1.0.0", [], {"features": {"std": []}}),
        ("tool", "1.0.0", [], {}),
        ("plain", "1.0.0", [dep("leaf"), dep("tool", kind="dev"), dep("extra", target="cfg(windows)")], {}),
        ("both", "1.0.0", [dep("leaf"), dep("new", "^2", package="leaf")], {}),
        ("gated", "1.0.0", [dep("extra", optional=True)], {"features": {"more": ["extra"]}}),
        ("weak", "1.0.0", [dep("extra", optional=True)], {"features": {"default": ["extra?/std"]}}),
        ("far", "1.0.0", [dep("gated", features=["more"])], {}),
        ("farther", "1.0.0", [dep("far")], {}),
        ("unified", "1.0.0", [dep("gated"), dep("farther")], {}),
        ("bare", "1.0.0", [dep("weak", default_features=False)], {}),
        ("pinner", "1.0.0", [dep("leaf", "=1.0.0")], {}),
        ("pinned", "1.0.0", [dep("plain"), dep("pinner")], {}),
        ("clash", "1.0.0", [dep("leaf", "^1.1"), dep("pinner")], {}),
        ("native", "1.0.0", [], {"links": "z"}),
        ("native", "2.0.0", [], {"links": "z"}),
        ("linked", "1.0.0", [dep("native"), dep("new", "^2", package="native")], {}),
        ("lacking", "1.0.0", [dep("leaf", features=["old"])], {}),
        ("orphan", "1.0.0", [dep("absent"), dep("leaf")], {}),
        ("stuck", "1.0.0", [dep("leaf", "=1.2.0")], {}),
        ("stuck", "1.1.0", [dep("leaf", "^1.2")], {}),
        ("behind", "1.0.0", [dep("stuck")], {}),
        ("behind", "1.1.0", [dep("stuck")], {}),
        ("beyond", "1.0.0", [dep("behind")], {}),
        ("trap", "1.0.0", [dep("absent", optional=True)], {"features": {"default": ["absent"]}}),
        ("trapped", "1.0.0", [dep("trap")], {}),
        ("spared", "1.0.0", [dep("trap", default_features=False)], {}),
        ("flaky", "1.0.0", [], {}),
        ("flaky", "1.1.0", [dep("absent")], {}),
        ("detour", "1.0.0", [dep("flaky")], {}),
        ("invalid", "1.0.0", [dep("leaf")], {"features": {"a": ["nothing"]}}),
        ("hen", "1.0.0", [dep("egg")], {}),
        ("egg", "1.0.0", [dep("hen")], {}),
        ("farm", "1.0.0", [dep("hen")], {}),
        ("eager", "1.0.0", [dep("leaf", "^1.1")], {}),
        ("withdrawn", "1.0.0", [dep("leaf")], {"yanked": True}),
        ("foreign", "1.0.0", [dep("leaf", registry="https://example.invalid/index")], {}),
    ]
]


@pytest.fixture(scope="module")
def index(tmp_path_factory):
    return write_index(tmp_path_factory.mktemp("index"), REGISTRY)


@pytest.fixture(scope="module")
def registry(index, tmp_path_factory):
    return Warehouse(tmp_path_factory.mktemp("data")).build(index)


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
    ],
)
def test_exact_lockfiles_are_cargos(registry, index, root, below):
    assert registry.rows("SELECT status, reason FROM resolutions WHERE crate = ?", [root]) == [("exact", None)]
    assert lockfile(registry, root) == {f"{root} 1.0.0": 0} | below == cargo_lock(index, root, "1.0.0")


@pytest.mark.parametrize(
    ("root", "reason"),
    [
        ("orphan", "orphan 1.0.0 needs absent ^1, and that crate is absent from this index"),
        ("stuck", "stuck 1.1.0 needs leaf ^1.2, and every release that matches is yanked"),
        ("beyond", "beyond 1.0.0 needs behind ^1, and every candidate is unresolvable: leaf "),
        ("trapped", "trap 1.0.0 needs absent ^1, and that crate is absent from this index"),
        ("invalid", "invalid 1.0.0 is invalid: the feature `a` includes `nothing`"),
    ],
)
def test_unresolvable_crates_fail_in_cargo_too(registry, index, root, reason):
    [(version, status, found)] = registry.rows(
        "SELECT version, status, reason FROM resolutions WHERE crate = ?", [root]
    )
    assert status == "unresolvable"
    assert found.startswith(reason)
    assert cargo_lock(index, root, version) is None


@pytest.mark.parametrize(
    ("root", "reason"),
    [
        ("clash", "version conflict: both leaf 1.0.0 and leaf 1.1.0"),
        ("linked", "links conflict: both native 1.0.0 and native 2.0.0 link `z`"),
        ("lacking", "leaf 1.1.0 has no feature `old`"),
        ("detour", "detour 1.0.0 needs flaky ^1, and its newest candidate is unresolvable: absent ^1"),
        ("hen", "dependency cycle"),
        ("farm", "dependency cycle"),
        ("foreign", "foreign 1.0.0 needs leaf ^1, and it comes from another registry"),
    ],
)
def test_what_needs_backtracking_is_approximate(registry, root, reason):
    [(status, found)] = registry.rows("SELECT status, reason FROM resolutions WHERE crate = ?", [root])
    assert status == "approximate"
    assert found.startswith(reason)


def test_what_did_resolve_is_listed(registry, index):
    assert lockfile(registry, "orphan") == {"orphan 1.0.0": 0, "leaf 1.1.0": 1}
    assert lockfile(registry, "withdrawn") == {"withdrawn 1.0.0": 0, "leaf 1.1.0": 1}
    assert lockfile(registry, "detour") == cargo_lock(index, "detour", "1.0.0")


def test_parents_give_a_shortest_path(registry):
    parents = registry.rows("SELECT crate, parent FROM lockfiles WHERE root = 'unified'")
    assert dict(parents) == {
        "unified": None,
        "gated": "unified",
        "farther": "unified",
        "far": "farther",
        "extra": "gated",
    }


def test_resolve_agrees_with_lockfiles(registry):
    stored = """
        SELECT root, lockfiles.crate, lockfiles.version, depth, status, reason
        FROM lockfiles JOIN resolutions ON resolutions.crate = root WHERE root = ?"""
    for root in registry.column("SELECT crate FROM crates"):
        assert sorted(registry.rows("SELECT $1, * FROM resolve($1)", [root])) == sorted(registry.rows(stored, [root]))


def test_resolve_takes_columns_as_arguments(registry):
    counts = """
        SELECT t.crate, count(*)
        FROM (FROM resolutions WHERE crate IN ('plain', 'pinned')) AS t, resolve(crate, version)
        GROUP BY ALL"""
    assert dict(registry.rows(counts)) == {"plain": 3, "pinned": 5}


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
def test_resolve_follows_its_arguments(registry, call, packages):
    assert set(registry.column(f"SELECT crate || ' ' || version FROM resolve({call})")) == packages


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
        ("enabled_features('gated', '1.0.0', ['most'])", "has no feature `most`"),
        ("enabled_dependencies('nope', '1.0.0')", "no crate named `nope`"),
        ("yank_impact('leaf', '9.0.0')", "has no version `9.0.0`"),
    ],
)
def test_the_unknown_is_an_error(registry, call, message):
    for query in (f"FROM {call}", f"SELECT count(*) FROM {call}"):
        with pytest.raises(duckdb.Error, match=message):
            registry.rows(query)


def test_as_of_needs_publish_times(warehouse):
    warehouse.load(release("dated", "1.0.0", dep("undated"), pubtime=at(2020)), release("undated"))
    for root in ("dated", "undated"):
        with pytest.raises(duckdb.Error, match=r"no publish times for `undated"):
            warehouse.rows("FROM resolve(?, as_of := '2021-01-01')", [root])


def test_the_sample_names_its_absent_crates(sample):
    assert sample.rows("SELECT DISTINCT status, reason LIKE '%absent from this index' FROM resolutions") == [
        ("unresolvable", True)
    ]


def test_yank_impact(registry):
    assert registry.column("SELECT crate FROM yank_impact('leaf', '1.1.0')") == ["clash", "eager"]
    assert registry.column("SELECT crate FROM yank_impact('gated', '1.0.0')") == ["far", "farther", "unified"]
    assert registry.column("SELECT crate FROM yank_impact('tool', '1.0.0')") == []


def random_registry(rng, circular=False):
    records = []
    for number in range(40):
        for vers in rng.sample(["1.0.0", "1.1.0", "1.2.0", "2.0.0"], rng.randint(2, 4)):
            deps = [
                dep(
                    f"crate{other}",
                    rng.choice(["^1", "^1", "^1", "^1", "^1.1", "*", "^2", "~1.1"]),
                    optional=rng.random() < 0.4,
                    default_features=rng.random() < 0.7,
                    features=rng.choice([[], [], ["a"], ["b"]]),
                )
                for other in rng.sample(range(number + 3 * circular), min(number, rng.randint(0, 3)))
            ]
            values = [each["name"] + rng.choice(["", "/a", "?/b"] if each["optional"] else ["/a"]) for each in deps]
            features = {name: [value for value in values if rng.random() < 0.4] for name in ("default", "a", "b")}
            records.append(release(f"crate{number}", vers, *deps, features=features, yanked=rng.random() < 0.05))
    return records


@pytest.mark.parametrize("seed", [1, 2])
def test_every_promise_holds_on_a_random_registry(warehouse, tmp_path, seed):
    index = write_index(tmp_path / "index", random_registry(random.Random(seed)))
    promised = warehouse.build(index).rows(
        "SELECT crate, version, status FROM resolutions JOIN versions USING (crate, version) "
        "WHERE status <> 'approximate' AND NOT yanked"
    )
    assert len(promised) >= 20
    for crate, version, status in promised:
        assert cargo_lock(index, crate, version) == (lockfile(warehouse, crate) if status == "exact" else None), crate


LOCKED_IN_SQL = """
    WITH
    all_roots AS (
        SELECT crate, version, NULL AS invalid_reason, []::VARCHAR[] AS requested, true AS defaults FROM resolutions
    ),
    all_packages AS MATERIALIZED (FROM internal.packages('all_roots', 'internal.picks')),
    all_declarations AS MATERIALIZED (FROM internal.declarations('all_packages', 'internal.picks')),
    all_fallbacks AS MATERIALIZED (FROM internal.fallbacks('all_packages', 'all_declarations')),
    all_steps AS MATERIALIZED (FROM internal.steps('all_roots', 'all_packages', 'all_declarations', 'all_fallbacks'))

    SELECT top.crate, listed.crate, listed.version, depth, above.crate, above.version, status, reason
    FROM internal.lock('all_roots', 'all_packages', 'all_steps', 'all_fallbacks') AS locked
    JOIN all_packages AS top ON top.package = root
    JOIN all_packages AS listed ON listed.package = locked.package
    LEFT JOIN all_packages AS above ON above.package = parent
    ORDER BY ALL
"""
LOCKED_BY_THE_BUILD = """
    SELECT root, lockfiles.crate, lockfiles.version, depth, parent, parent_version, status, reason
    FROM lockfiles
    LEFT JOIN resolutions ON resolutions.crate = root AND depth = 0
    ORDER BY ALL
"""


@pytest.mark.parametrize("seed", [4, 5])
def test_the_builds_searches_give_what_the_sql_searches_do(warehouse, monkeypatch, seed):
    monkeypatch.setattr(breadth_first, "_STARTS_AT_ONCE", 7)
    warehouse.load(*random_registry(random.Random(seed), circular=True))
    assert warehouse.rows(LOCKED_BY_THE_BUILD) == warehouse.rows(LOCKED_IN_SQL)
    assert warehouse.value("SELECT max(depth) FROM lockfiles") >= 4
    assert warehouse.value("SELECT count(*) FROM resolutions WHERE reason LIKE '%cycle%'") > 0


def test_a_registry_resolved_in_groups_gives_the_same_tables(warehouse, tmp_path, monkeypatch):
    records = random_registry(random.Random(4), circular=True) + REGISTRY
    warehouse.load(*records)
    monkeypatch.setattr(planning, "PARTITION_SIZE", 4000)
    monkeypatch.setattr(batches, "_GRAPH_BYTES_PER_ROOT", 10**8)
    assert Warehouse(tmp_path / "grouped").load(*records).tables() == warehouse.tables()
