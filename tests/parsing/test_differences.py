import json
import shutil

import polars as pl
import pytest

from cratehouse.parsing import differences
from cratehouse.parsing.record import differ_beyond_yanked
from support import ROOT, dep, line, release

DEPS = [dep("a", features=["x", "y"]), dep("b", optional=True, target='cfg(os = "x")')]
FEATURES = {"f": ["a/x", "dep:b"], "links": []}
TIME = "2025-01-01T00:00:00Z"


def spelled(**changes):
    """With its keys in the order of crates.io."""
    record = release("crate", "1.0.0", *DEPS, features=FEATURES) | changes
    order = ["name", "vers", "deps", "cksum", "features", "features2", "yanked", "links", "rust_version", "pubtime"]
    return line({key: record[key] for key in order if key in record} | record)


IN_BULK = [
    spelled(deps=DEPS[::-1]),
    spelled(features={"links": []}, features2={"f": FEATURES["f"]}, v=2),
    spelled(features=dict(reversed(FEATURES.items()))),
    spelled(pubtime=TIME),
    spelled(yanked=True),
]
SAME = [
    *IN_BULK,
    spelled(deps=[DEPS[0] | {"features": ["y", "x"]}, DEPS[1]]),
    spelled(features={"f": ["dep:b"], "links": []}, features2={"f": ["a/x"]}, v=2),
    json.dumps(json.loads(spelled(deps=DEPS[::-1], yanked=True))),
]
DIFFERENT = [
    spelled(deps=DEPS[:1]),
    spelled(deps=[*DEPS, DEPS[0]]),
    spelled(deps=[DEPS[0] | {"req": "^2"}, DEPS[1]]),
    spelled(deps=[DEPS[0] | {"features": ["x"]}, DEPS[1] | {"features": ["y"]}]),
    spelled(deps=[DEPS[0] | {"public": True}, DEPS[1]]),
    spelled(features={"f": FEATURES["f"]}),
    spelled(features={"f": [], "links": FEATURES["f"]}),
    *(spelled(**{key: "1"}) for key in ("cksum", "links", "rust_version", "unknown")),
    spelled(v=3),
]
PAIRS = [
    *((spelled(), after, False) for after in SAME),
    *((spelled(), after, True) for after in DIFFERENT),
    (spelled(pubtime=TIME), spelled(pubtime=TIME.replace("25", "26")), True),
    (spelled(pubtime=TIME), spelled(), True),
    (spelled(unknown=1), spelled(unknown=True), True),
]


def test_only_a_real_change_is_a_difference():
    before, after, expected = map(list, zip(*PAIRS, strict=True))
    assert list(map(differ_beyond_yanked, before, after)) == expected
    assert differences.modified(pl.Series(before), pl.Series(after)).to_list() == expected
    assert differences.yanked(pl.Series(after)).to_list() == [json.loads(each)["yanked"] for each in after]


def test_lines_rewritten_in_bulk_are_not_parsed(monkeypatch):
    monkeypatch.setattr(differences, "differ_beyond_yanked", lambda *pair: pytest.fail(str(pair)))
    assert not differences.modified(pl.Series([spelled()] * len(IN_BULK)), pl.Series(IN_BULK)).any()


def test_a_rewritten_line_is_no_event_and_the_tables_take_it(warehouse, tmp_path):
    case, index = ROOT / "tests/fixtures/cases/rewritten-line", tmp_path / "index"
    warehouse.build(shutil.copytree(case / "before", index))
    warehouse.build(shutil.copytree(case / "after", index, dirs_exist_ok=True))
    assert warehouse.events() == []
    assert warehouse.column("SELECT dependency FROM dependencies ORDER BY position") == ["leaf", "twig"]
    assert warehouse.value("SELECT year(published_at) FROM versions WHERE crate = 'tree'") == 2021
