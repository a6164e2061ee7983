"""`feature_impact` against the real Cargo, which is asked again after the feature is removed from the index."""

import random

import pytest

from cargo_oracle import cargo_lock
from support import Warehouse, dep, needs_cargo, release, write_index

# A lockfile lists no features, so each one shows by bringing in a crate of its own.
TABLE = {
    "default": ["std"],
    "std": ["alloc", "dep:has-std"],
    "alloc": ["dep:has-alloc"],
    "full": ["std", "codec/fast"],
    "weak": ["codec?/fast"],
    "codec": ["dep:codec", "dep:has-codec"],
}
MARKS = ["has-std", "has-alloc", "has-codec"]


def library(version, table):
    optional = [dep(name, optional=True) for name in ("codec", *MARKS)]
    return release("lib", version, *optional, features=table)


def dependent(number, draw):
    """Its feature `all` turns on whatever it can ask of `lib`."""
    alias, optional = draw.choice(["lib", "renamed"]), draw.random() < 0.4
    declared = dep(
        alias,
        draw.choice(["^2", "^2", "=2.0.0", ">=1", "^1"]),
        package="lib",
        kind=draw.choice(["normal", "build"]),
        optional=optional,
        default_features=draw.random() < 0.3,
        features=draw.sample(sorted(TABLE), draw.choice([0, 1])),
    )
    asks = [f"{alias}{'?' * optional}/{name}" for name in draw.sample(sorted(TABLE), draw.choice([0, 1]))]
    return release(f"user{number}", "1.0.0", declared, features={"all": asks + [f"dep:{alias}"] * optional})


def registry(removed=None):
    def without(table):
        kept = {
            name: [value for value in values if value != removed] for name, values in table.items() if name != removed
        }
        # An optional dependency that no feature names would get an implicit feature.
        return kept | {"unasked": [f"dep:{name}" for name in ("codec", *MARKS)]}

    draw = random.Random(16)
    return [
        library("1.0.0", TABLE),
        library("2.0.0", without(TABLE | {"std": ["dep:has-std"]})),
        library("2.1.0", without(TABLE)),
        release("codec", features={"fast": []}),
        *map(release, MARKS),
        *(dependent(number, draw) for number in range(24)),
    ]


def locks(index):
    return {f"user{number}": cargo_lock(index, f"user{number}", "1.0.0", ["all"]) for number in range(24)}


@pytest.fixture(scope="module")
def before(tmp_path_factory):
    folder = tmp_path_factory.mktemp("impact")
    index = write_index(folder / "index", registry())
    return Warehouse(folder / "data").build(index), locks(index)


@needs_cargo
@pytest.mark.slow
@pytest.mark.parametrize("feature", ["alloc", "codec"])
def test_cargo_agrees_on_whom_a_removal_reaches(before, tmp_path, feature):
    warehouse, old = before
    new = locks(write_index(tmp_path, registry(removed=feature)))
    assert all(old.values())
    # One that asks by name fails, or falls back on the old range where its requirement allows that.
    held_back = {name: not lock or "lib 1.0.0" in lock for name, lock in new.items() if lock != old[name]}
    assert dict(warehouse.rows("SELECT crate, by_name FROM feature_impact('lib', ?)", [feature])) == held_back
    assert set(held_back.values()) == {True, False}
