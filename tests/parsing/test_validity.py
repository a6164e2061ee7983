"""Which releases Cargo refuses. The real Cargo confirms each case."""

import pytest

from cargo_oracle import cargo_lock
from support import Warehouse, dep, needs_cargo, release, write_index

OPTIONAL = [dep("a", optional=True)]


def on(target):
    return {"deps": [dep("a", target=target)]}


VALID = [
    {},
    {"v": 0},
    {"v": 2},
    *({"rust_version": version} for version in ("1", "1.70", "1.70.1", " 1.70", "1.70 ")),
    {"deps": [dep("a", kind="unheard-of")]},
    {"deps": OPTIONAL, "features": {"f": ["a", "a/x", "a?/x"]}},
    {"deps": OPTIONAL, "features": {"a": ["dep:a"]}},
    {"deps": OPTIONAL, "features": {"a": ["a/x"]}},
    {"deps": OPTIONAL, "features": {"a": ["a?/x"]}},
    {"deps": [dep("a", kind="dev")], "features": {"f": ["a/x"]}},
    {"deps": [dep("a"), dep("a", optional=True, kind="build")], "features": {"f": ["dep:a"]}},
    {"deps": [dep("a")], "features": {"a": [], "f": ["a"]}},
    {"features": {"f": ["g"], "g": ["f"]}},
    {"features": {"1+a.b-c": [], "_é": []}},
    *map(on, ["x86_64-unknown-linux-gnu", "a.json", "", "cfg(all())", "cfg(true)", "cfg(r#fn)"]),
    *map(on, ['cfg(any(a, not(b = "c d"),))', "cfg( unix )", "cfg(r#all)"]),
]
INVALID = [
    ({"v": 3}, "schema version 3"),
    *(({"vers": version}, "version") for version in ("1.0", "01.0.0", "v1.0.0", "")),
    *(
        ({"rust_version": version}, "rust_version")
        for version in (
            "",
            "^1.70",
            "1.70.0-beta",
            "1.070",
            "\t1.70",
            "1.*",
            "1.2.3.4",
            "1.70.0+a",
            "18446744073709551616",
        )
    ),
    ({"deps": [dep("a", "one")]}, "requirement `one`"),
    ({"deps": [dep("a", "", kind="dev")]}, "requirement ``"),
    ({"deps": [dep("a", kind="dev", optional=True)]}, "is optional"),
    ({"deps": OPTIONAL, "features": {"a": []}}, "is in no feature"),
    ({"deps": OPTIONAL, "features": {"f": ["dep:a"], "g": ["a"]}}, "neither"),
    ({"deps": OPTIONAL, "features": {"f": ["a/x/y"]}}, "more than one slash"),
    ({"deps": OPTIONAL, "features": {"f": ["dep:a/x"]}}, "names no dependency"),
    ({"deps": [dep("a")], "features": {"f": ["a"]}}, "neither"),
    ({"deps": [dep("a")], "features": {"f": ["dep:a"]}}, "not optional"),
    ({"deps": [dep("a")], "features": {"f": ["a?/x"]}}, "not optional"),
    ({"deps": [dep("b", package="a")], "features": {"f": ["a/x"]}}, "names no dependency"),
    *(({"features": {name: []}}, "feature name") for name in ("", "dep:f", "a/b", "-f", "a b", "a?")),
    *((on(target), "target") for target in ("cfg(unix", "cfg()", "a b", "cfg(a b)", "cfg(a = b)", "cfg(not(a, b))")),
    *((on(target), "target") for target in ("cfg(all)", "cfg(all(,))", "cfg(a,)", "cfg(\ta)", "cfg(é)", "cfg(f(a))")),
]
CASES = {f"case{number}": case for number, case in enumerate([*((fields, None) for fields in VALID), *INVALID])}
RECORDS = [release("a", features={"x": []}), *(release(name) | fields for name, (fields, _) in CASES.items())]


@pytest.fixture(scope="module")
def built(tmp_path_factory):
    user = release("user", "1.0.0", *(dep(name, "*") for name in CASES))
    return Warehouse(tmp_path_factory.mktemp("validity") / "data").load(*RECORDS, user)


def test_refused_releases_are_loaded_with_a_reason(built):
    reasons = dict(built.rows("SELECT crate, invalid_reason FROM versions"))
    for name, (fields, expected) in CASES.items():
        assert (expected in (reasons[name] or "")) if expected else reasons[name] is None, fields


def test_a_refused_release_is_never_the_best_version(built):
    best = built.column("SELECT dependency FROM requirements WHERE req = '*' AND best_version IS NOT NULL")
    assert set(best) == {name for name, (_, reason) in CASES.items() if not reason}


@needs_cargo
def test_cargo_agrees(tmp_path):
    index = write_index(tmp_path / "index", RECORDS)
    accepted = {name for name in CASES if cargo_lock(index, name, "1.0.0")}
    assert [fields for name, (fields, reason) in CASES.items() if (name in accepted) == bool(reason)] == []
