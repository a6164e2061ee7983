import json
from pathlib import Path

import pytest
from typer.testing import CliRunner

from cargo_oracle import cargo_lock
from cratehouse import CratehouseError
from cratehouse.cli import app
from cratehouse.exporting.sidecars import mirror_folder
from cratehouse.ingest.index import planning
from support import SAMPLE, Warehouse, dep, lines, needs_cargo, release, sidecar, write_files


def dated(year, *arguments, **fields):
    return release(*arguments, **fields) | {"pubtime": f"{year}-01-01T00:00:00Z"}


APP = dated(
    2020,
    "app",
    "1.0.0",
    dep("l", package="lib"),
    dep("tester", kind="dev"),
    dep("far", optional=True, registry="https://example.invalid/"),
    dep("gone", optional=True),
)
INDEX = {
    "config.json": b'{\n  "dl": "https://example.invalid/dl"\n}\n',
    "3/a/app": lines(APP, dated(2024, "app", "2.0.0", dep("late"))),
    "3/l/lib": lines(
        dated(2022, "lib", "1.10.0"), dated(2020, "lib", "1.2.0", dep("cc", kind="build")), dated(2023, "lib", "1.11.0")
    ),
    "2/cc": lines(dated(2019, "cc", "1.0.0", dep("lib", optional=True))),
    "la/te/late": lines(dated(2024, "late")),
    "te/st/tester": lines(release("tester")),
    "zz/zz/zzzz": lines(dated(2020, "zzzz"), dated(2020, "Zzzz", "2.0.0"), dated(2020, "zzzz", "3.0.0")),
    "3/o/odd": b'{"vers": "1.0.0", "name": "odd", "x": [1.10, "\\u00e9"], "pubtime": "2020-01-01T00:00:00Z"}\n',
}
UNSAFE = [
    ("../../up", "1.0.0"),
    ("..ab", "1.0.0"),
    ("..", "1.0.0"),
    ("a\0b", "1.0.0"),
    ("x" * 300, "1.0.0"),
    ("ok", "/../../../../up"),
]


@pytest.fixture(scope="module")
def built(tmp_path_factory):
    root = tmp_path_factory.mktemp("export")
    others = {
        "unsafe": lines(*(dated(2020, *key) for key in UNSAFE)),
        "stale": sidecar(APP | {"yanked": True}),
        "broken": b"{",
    }
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(planning, "PARTITION_SIZE", 1500)
        return Warehouse(root / "data").build(write_files(root / "index", INDEX | others))


def export(warehouse, kind, folder, *options):
    arguments = ["export", kind, str(folder), "--data", str(warehouse.data), *options]
    return CliRunner().invoke(app, arguments, catch_exceptions=False)


def files_in(folder):
    return {str(path.relative_to(folder)): path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def test_an_index_comes_back_byte_for_byte_and_no_name_leaves_the_folder(built, tmp_path, caplog):
    done = export(built, "index", tmp_path / "a/b/c")
    assert files_in(tmp_path) == {f"a/b/c/{name}": content for name, content in INDEX.items()}
    assert "Wrote 12 releases of 8 crates" in done.stdout
    assert "left out: 6" in caplog.text


def test_sidecars_keep_unknown_keys_and_no_name_leaves_the_folder(built, tmp_path):
    export(built, "sidecars", tmp_path / "a/b/c")
    assert len(files_in(tmp_path)) == len(files := files_in(tmp_path / "a/b/c")) == 12
    assert json.loads(files["odd/odd-1.0.0.crate.json"]) == json.loads(INDEX["3/o/odd"]) | {
        "crate_file": "odd-1.0.0.crate",
        "crate_url": "https://example.invalid/dl/odd/1.0.0/download",
        "index_path": "3/o/odd",
    }


def test_the_sample_comes_back(sample, tmp_path, warehouse):
    export(sample, "sidecars", tmp_path / "sidecars")
    assert files_in(tmp_path / "sidecars").items() >= files_in(SAMPLE / "sidecars").items()
    assert warehouse.build(tmp_path / "sidecars").tables() == sample.tables()
    export(sample, "index", tmp_path / "index")
    files = files_in(tmp_path / "index")
    assert files.items() >= {name: text + b"\n" for name, text in files_in(SAMPLE / "index").items()}.items()
    assert json.loads(files["config.json"])["dl"] == "https://static.crates.io/crates"
    assert files["bu/rn/burn-cuda"].startswith(
        b'{"name":"burn-cuda","vers":"0.19.1","deps":[{"name":"burn-cubecl","req"'
    )


@pytest.mark.parametrize(
    ("crate", "folder"),
    [("a", "a"), ("A-b", "A-b"), ("serde", "s/er"), ("Inflector", "I/nf"), ("a-bcd", "a-/bc"), ("1-abc", "1/-a")],
)
def test_mirror_folders(crate, folder):
    assert mirror_folder(crate) == folder


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        (["--crate", "app"], "app cc late lib"),
        (["--crate", "app", "--as-of", "2023-12-31"], "app cc lib"),
        (["--crate", "late", "--crate", "cc"], "cc late lib"),
        (["--as-of", "2019-06-01"], "cc tester"),
    ],
)
def test_selections(built, tmp_path, options, expected):
    export(built, "index", tmp_path, *options)
    assert sorted(Path(name).name for name in files_in(tmp_path) if "/" in name) == expected.split()


@needs_cargo
@pytest.mark.parametrize(
    ("time", "expected"),
    [("2022-01-01T01:00:00+01:00", ["lib 1.10.0"]), ("2022-01-01T00:59:59+01:00", ["cc 1.0.0", "lib 1.2.0"])],
)
def test_cargo_resolves_as_of_a_time(built, tmp_path, time, expected):
    export(built, "index", tmp_path / "index", "--crate", "app", "--as-of", time)
    assert sorted(cargo_lock(tmp_path / "index", "app", "1.0.0")) == ["app 1.0.0", *expected]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["--crate", "App"], "no crate `App`"),
        (["--crate", "late", "--as-of", "2020-01-01"], "`late` had no release by"),
    ],
)
def test_an_impossible_selection_writes_nothing(built, tmp_path, options, message):
    with pytest.raises(CratehouseError, match=message):
        export(built, "index", tmp_path / "out", *options)
    assert list(tmp_path.iterdir()) == []


def test_as_of_needs_publish_times(warehouse, tmp_path):
    with pytest.raises(CratehouseError, match="needs publish times"):
        export(warehouse.load(release("a")), "index", tmp_path / "out", "--as-of", "2020-01-01")


def test_an_ambiguous_time_is_wrong_usage(built, tmp_path):
    assert export(built, "index", tmp_path, "--as-of", "01/02/2024").exit_code == 2


@pytest.mark.parametrize("target", [".", ".keep"])
def test_the_folder_must_be_absent_or_empty(built, tmp_path, target):
    write_files(tmp_path, {".keep": "mine"})
    with pytest.raises(CratehouseError, match="not an empty folder"):
        export(built, "sidecars", tmp_path / target)
    assert files_in(tmp_path) == {".keep": b"mine"}
