"""What odd input does to the tables. One build holds all of it."""

import gzip
import json
from datetime import datetime

import pytest

from cratehouse.common.errors import CratehouseError
from support import Warehouse, dep, line, lines, release, sidecar, write_files

FULL = release(
    "full",
    "1.0.0-rc.1+x",
    dep("short", package="real", optional=True, target='cfg(a = "b")'),
    dep("other", kind="build", features=["f"], default_features=False),
    features={"a": ["short?/x"], "A": []},
)
NULL_KEYS = ["features", "features2", "yanked", "links", "rust_version", "pubtime", "v"]
NULL_DEPENDENCY_KEYS = ["features", "optional", "default_features", "target", "kind", "registry", "package"]
ODD_NAME = "x'; DROP TABLE versions; --\x1b[2J/../.."
FILES = {
    "config.json": '{"dl": "https://example.invalid/{lowerprefix}/{prefix}/{crate}-{version}"}',
    ".git/config": "[core]",
    "fast": lines(FULL),
    "strict": json.dumps(FULL | {"name": "twin"}, indent=1, sort_keys=True),
    "defaults": lines(
        release("plain", "1.0.0", dep("a")),
        {"name": "omitted", "vers": "1.0.0", "cksum": "0" * 64, "deps": [{"name": "a", "req": "^1"}]},
        release("nulled", "1.0.0", dep("a") | dict.fromkeys(NULL_DEPENDENCY_KEYS)) | dict.fromkeys(NULL_KEYS),
    ),
    "unknown": line(release("unknown", "1.0.0", dep("a", public=True), note="?")).replace('"?"', "[1.10]"),
    "merged": lines(release("merged", features={"a": ["b"], "b": []}, features2={"a": ["c"], "c": []}, v=2)),
    "times": lines(release("timed", pubtime="2025-01-01T01:30:00.75+02:00")),
    "names": lines(release("NULL"), release("Upper"), release(ODD_NAME)),
    "broken": b'{"name":"broken","vers":1.10}\n' + lines(release("neighbour")),
    "twice/1": lines(release("later", links="1"), release("same"), release("stale", yanked=True), release("beaten")),
    "twice/2": lines(release("later", links="2"), release("same")),
    "twice/3": sidecar(release("stale")),
    "twice/4": sidecar(release("beaten", links="sidecar")),
    "twice/5": line([release("array", links="1"), release("array", links="2")]),
}


@pytest.fixture(scope="module")
def odd(tmp_path_factory):
    root = tmp_path_factory.mktemp("odd")
    write_files(root / "index", FILES)
    (root / "index" / "loop").symlink_to(root / "index")
    (root / "index" / ".#editor-lock").symlink_to("nowhere")
    return Warehouse(root / "it's [a] *=földer").build(root / "index")


def rows_of(warehouse, crate):
    own = {"versions": "crate, index_path, crate_file, crate_url, invalid_reason"}
    return [
        warehouse.rows(f"SELECT * EXCLUDE ({own.get(table, 'crate')}) FROM {table} WHERE crate = ?", [crate])
        for table in ("versions", "dependencies", "features", "feature_values")
    ]


def test_spelling_does_not_reach_the_tables(odd):
    assert list(map(len, rows_of(odd, "full"))) == [1, 2, 3, 2]
    assert rows_of(odd, "twin") == rows_of(odd, "full")


def test_a_rename_keeps_both_names(odd):
    query = "SELECT alias, dependency, target FROM dependencies WHERE crate = 'full'"
    assert odd.rows(query) == [("short", "real", 'cfg(a = "b")'), ("other", "other", None)]


@pytest.mark.parametrize("crate", ["omitted", "nulled"])
def test_omitted_and_null_keys_take_their_defaults(odd, crate):
    assert rows_of(odd, crate) == rows_of(odd, "plain")


def test_unknown_keys_are_kept(odd):
    assert odd.value("SELECT extra FROM versions WHERE crate = 'unknown'") == '{"note":[1.10]}'
    assert odd.value("SELECT extra FROM dependencies WHERE crate = 'unknown'") == '{"public":true}'


def test_features2_adds_to_features(odd):
    query = "SELECT feature, enables, from_features2 FROM features WHERE crate = 'merged'"
    assert odd.rows(query) == [("a", ["b", "c"], True), ("b", [], False), ("c", [], True)]


def test_times_are_utc(odd):
    assert odd.value("SELECT published_at FROM versions WHERE crate = 'timed'") == datetime(2024, 12, 31, 23, 30)


def test_config_gives_the_download_address(odd):
    query = "SELECT index_path, crate_url FROM versions WHERE crate = 'Upper'"
    assert odd.rows(query) == [("up/pe/upper", "https://example.invalid/up/pe/Up/pe/Upper-1.0.0")]


def test_names_stay_text(odd):
    assert {"NULL", ODD_NAME, "neighbour"} <= set(odd.column("SELECT crate FROM crates"))


def test_one_record_of_a_repeated_release_wins(odd):
    query = "SELECT crate, links, yanked FROM versions WHERE crate IN ('array', 'later', 'same', 'stale', 'beaten')"
    assert odd.rows(query) == [
        ("array", "2", False),
        ("beaten", None, False),
        ("later", "2", False),
        ("same", None, False),
        ("stale", None, True),
    ]


def test_rejects_are_the_unreadable_and_the_losers_that_differ(odd):
    assert odd.rows("SELECT path, line FROM rejects") == [("broken", 1), ("twice/1", 1), ("twice/4", 1), ("twice/5", 1)]
    assert "broken line 1: Expected `str`" in str(odd.summary)


def test_strict_fails_on_rejects_even_when_nothing_changed(odd):
    with pytest.raises(CratehouseError, match="--strict allows no reject, and there are 4"):
        odd.build(strict=True)


@pytest.mark.parametrize(
    ("files", "message"),
    [
        ({}, "does not exist"),
        ({"source/README.md": "text"}, "holds no release"),
        ({"source": ""}, "holds no release"),
        ({"source": "name,vers\na,1"}, "holds no release. The first reject is source line 1"),
        ({"source/a": lines(FULL), "source/b": gzip.compress(lines(FULL))[:-9]}, "b is truncated"),
        ({"source/a": lines(FULL), "source/config.json": "{"}, "not a registry's config.json"),
        ({"source/a/config.json": '{"dl":"a"}', "source/b/config.json": '{"dl":"b"}'}, "several registries"),
    ],
)
def test_a_useless_source_fails_and_changes_nothing(odd, tmp_path, files, message):
    before = sorted((odd.data / "parquet").rglob("*")), odd.releases()
    with pytest.raises(CratehouseError, match=message):
        odd.build(write_files(tmp_path, files) / "source")
    assert (sorted((odd.data / "parquet").rglob("*")), odd.releases()) == before


def test_a_file_that_cannot_be_read_fails(warehouse, tmp_path):
    index = write_files(tmp_path / "index", {"a": lines(FULL)})
    (index / "b").symlink_to("unmounted")
    with pytest.raises(CratehouseError, match=r"could not be read.*index/b"):
        warehouse.build(index)


def test_strict_publishes_nothing(warehouse, tmp_path):
    with pytest.raises(CratehouseError, match="broken line 1"):
        warehouse.build(write_files(tmp_path / "index", {"broken": FILES["broken"]}), strict=True)
    assert not (warehouse.data / "warehouse.duckdb").exists()
