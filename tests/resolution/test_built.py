"""`is_built` in the stored lockfiles, from the solver and in plain DuckDB, with `cargo tree` as the judge."""

import os
import random

import duckdb
import pytest

from cargo_project import CargoProject
from cratehouse import connect
from cratehouse.resolution import Request, Resolver, find_platform, this_machine
from resolution_support import plain_rows
from support import Warehouse, dep, needs_cargo, release, write_index

pytestmark = pytest.mark.slow

LINUX, WINDOWS = "x86_64-unknown-linux-gnu", "x86_64-pc-windows-msvc"
RELEASES = [
    release("leaf"),
    release("codec", "1.0.0", dep("leaf", optional=True), features={"zip": ["dep:leaf"]}),
    release("core", "1.0.0", dep("codec", optional=True), features={"weak": ["codec?/zip"], "on": ["dep:codec"]}),
    release("weakly", "1.0.0", dep("core", features=["weak"])),
    release("turner", "1.0.0", dep("core", features=["on"])),
    release("detour", "1.0.0", dep("turner")),
    # `a?/b` counts once something else turns `a` on, however late.
    release("late", "1.0.0", dep("weakly"), dep("detour")),
    # A build-dependency has features of its own.
    release("apart", "1.0.0", dep("weakly"), dep("turner", kind="build")),
    release("portable", "1.0.0", dep("weakly"), dep("turner", target="cfg(windows)")),
    release("tooling", "1.0.0", dep("leaf", kind="build", target="cfg(windows)")),
    release("broken", "1.0.0", dep("leaf"), dep("absent")),
]
# The packages of each lockfile that no build compiles.
UNBUILT = {
    "weakly": ["codec", "leaf"],
    "late": [],
    "apart": ["leaf"],
    "portable": [],
    "tooling": [],
    "broken": ["leaf"],
}
UNBUILT_IN = "SELECT crate FROM {} WHERE NOT is_built ORDER BY crate"


@pytest.fixture(scope="module")
def registry(tmp_path_factory):
    return Warehouse(tmp_path_factory.mktemp("built") / "data").load(*RELEASES)


@pytest.mark.parametrize("root", UNBUILT)
def test_what_is_locked_and_not_built(registry, root):
    expected = [(crate,) for crate in UNBUILT[root]]
    assert registry.rows(UNBUILT_IN.format("(FROM lockfiles WHERE root = ?)"), [root]) == expected
    # Without default features no lockfile is stored, so plain DuckDB walks.
    for call in ("resolve(?)", "resolve(?, with_defaults := false)"):
        query = UNBUILT_IN.format(call)
        assert registry.rows(query, [root]) == plain_rows(registry, query, [root]) == expected


def test_a_target_keeps_the_rows_and_is_the_host_too(registry):
    query = """
        SELECT root, target, count(*), list(crate ORDER BY crate) FILTER (NOT is_built)
        FROM unnest(['portable', 'tooling']) AS roots(root), unnest([NULL, $1, $2]) AS targets(target),
            resolve(root, target := target)
        GROUP BY ALL ORDER BY ALL"""
    assert registry.rows(query, [LINUX, WINDOWS]) == [
        ("portable", WINDOWS, 6, None),
        ("portable", LINUX, 6, ["codec", "leaf", "turner"]),
        ("portable", None, 6, None),
        ("tooling", WINDOWS, 2, None),
        ("tooling", LINUX, 2, ["leaf"]),
        ("tooling", None, 2, None),
    ]


@pytest.mark.parametrize("target", ["x86_64-linux-gnu", "", "all"])
def test_an_unknown_target_is_an_error(registry, target):
    with pytest.raises(duckdb.Error, match="not one of Rust's tier 1 and tier 2 targets"):
        registry.rows("FROM resolve('leaf', target := ?)", [target])


@pytest.mark.parametrize("selected", ["*", "count(*)", "crate"])
@pytest.mark.parametrize("defaults", [True, False])
def test_plain_duckdb_refuses_a_target(registry, selected, defaults):
    query = f"SELECT {selected} FROM resolve('portable', with_defaults := {defaults}, target := '{LINUX}')"
    with pytest.raises(duckdb.Error, match="Plain DuckDB cannot tell what one `target` builds"):
        plain_rows(registry, query)


def test_a_refresh_marks_a_lockfile_whose_packages_stay(tmp_path):
    warehouse = Warehouse(tmp_path / "data").load(*RELEASES)
    warehouse.load(*RELEASES, release("weakly", "1.1.0", dep("core", features=["weak", "on"])))
    assert warehouse.rows("SELECT DISTINCT root FROM lockfiles WHERE NOT is_built ORDER BY root") == [("broken",)]


def random_features(rng, size=24):
    """Every crate resolves. Most dependencies are optional, and one name may stand for several kinds and targets."""
    records = []
    for number in range(size):
        deps = [
            dep(
                f"crate{other}",
                optional=rng.random() < 0.7,
                default_features=rng.random() < 0.4,
                features=rng.sample(["a", "b", "c"], rng.choice([0, 1, 1, 2])),
                kind=kind,
                target=target,
            )
            for other in rng.sample(range(max(0, number - 8), number), min(number, 4))
            for kind, target in rng.sample(_PLACES, rng.choice([1, 1, 1, 2]))
        ]
        deps = list({(each["name"], each["kind"], each["target"]): each for each in deps}.values())
        optional = sorted({each["name"] for each in deps if each["optional"]})
        values = [f"{name}?/{feature}" for name in optional for feature in "abc"] + optional
        values += [f"{each['name']}/{rng.choice('abc')}" for each in deps]
        features = {name: [value for value in values if rng.random() < 0.15] for name in ("default", "a", "b", "c")}
        records.append(release(f"crate{number}", "1.0.0", *deps, features=features))
    return records


_PLACES = [("normal", None)] * 4 + [("build", None)] * 2
_PLACES += [(kind, target) for kind in ("normal", "build") for target in ("cfg(unix)", "cfg(windows)")]


@needs_cargo
@pytest.mark.parametrize("seed", range(int(os.environ.get("CRATEHOUSE_SEEDS", "1"))))
def test_random_features_are_built_as_in_cargo(seed, tmp_path):
    rng = random.Random(seed)
    records = random_features(rng)
    index, host = write_index(tmp_path / "index", records), this_machine()
    warehouse, project = Warehouse(tmp_path / "data").build(index), CargoProject(tmp_path / "cargo", index)
    built_in = "SELECT crate || ' ' || version FROM resolve(?, with_features := ?, target := ?) WHERE is_built"
    unbuilt_count = 0
    with connect(warehouse.data) as db:
        resolver = Resolver(db)
        for record in records[len(records) // 2 :]:
            request = Request(record["name"], features=[rng.choice("abc")])
            project.depending_on(request.crate, "1.0.0", request.features)
            for target in (None, host.triple):
                arguments, cargos = [request.crate, request.features, target], project.built(target or "all")
                assert {title for (title,) in db.execute(built_in, arguments).fetchall()} == cargos, arguments
                if not target:
                    assert {title for (title,) in plain_rows(warehouse, built_in, arguments)} == cargos, arguments
            lockfile = resolver.lock(request)
            across = resolver.build(lockfile, request, find_platform(WINDOWS), host)
            assert set(map(str, across.for_target | across.for_host)) == project.built(WINDOWS), request
            unbuilt_count += len(lockfile.dependencies) - len(cargos)
    assert unbuilt_count > 10
