"""`export index --locked`."""

import csv
import json

import pytest
from typer.testing import CliRunner

from cargo_project import CargoProject
from cratehouse import CratehouseError
from cratehouse.cli import app
from support import Warehouse, dep, needs_cargo, release

pytestmark = pytest.mark.slow

CRATES_IO = "registry+https://github.com/rust-lang/crates.io-index"
RELEASES = [
    release("app", "1.0.0", dep("Lib", "=1.0.0")),
    release("app", "2.0.0", dep("Lib"), dep("extra", optional=True), dep("win", target="cfg(windows)")),
    release("Lib", "1.0.0", cksum="a" * 64),
    release("Lib", "1.1.0+b", cksum="b" * 64),
    release("Lib", "1.2.0", yanked=True),
    release("Lib", "2.0.0"),
    release("extra"),
    release("win"),
    release("broken", "1.0.0", dep("Lib", "^9")),
]


@pytest.fixture(scope="module")
def built(tmp_path_factory):
    return Warehouse(tmp_path_factory.mktemp("locked") / "data").load(*RELEASES)


@pytest.fixture
def export(built, tmp_path):
    arguments = ["export", "index", str(tmp_path / "index"), "--data", str(built.data)]
    return lambda *options: CliRunner().invoke(app, [*arguments, *map(str, options)], catch_exceptions=False)


def exported(folder):
    records = [
        json.loads(line) for path in folder.glob("*/**/*") if path.is_file() for line in path.read_text().splitlines()
    ]
    return sorted(f"{each['name']} {each['vers']}" for each in records)


def lockfile(folder, *packages):
    tables = [
        f'[[package]]\nname = "{name}"\nversion = "{version}"\nsource = "{source}"\nchecksum = "{digit * 64}"\n'
        for name, version, source, digit in packages
    ]
    (folder / "Cargo.lock").write_text('version = 4\n[[package]]\nname = "win"\nversion = "1.0.0"\n' + "".join(tables))
    return folder / "Cargo.lock"


def test_just_the_locked_releases_are_written(export, tmp_path):
    export("--locked", "--crate", "app", "--crate", "app@1.0.0")
    assert exported(tmp_path / "index") == ["Lib 1.0.0", "Lib 1.1.0+b", "app 1.0.0", "app 2.0.0", "win 1.0.0"]


@needs_cargo
def test_cargo_writes_the_same_lockfile_from_either_kind_of_export(built, export, tmp_path):
    def locked(name, index):
        project = CargoProject(tmp_path / name, index).depending_on("app", "2.0.0")
        project.cargo("generate-lockfile")
        return project.lockfile

    whole = locked("whole", built.data.with_name("data-index"))
    for name, options in (("crate", ["--crate", "app"]), ("lockfile", ["--lockfile", whole])):
        export("--locked", *options)
        assert locked(name, (tmp_path / "index").rename(tmp_path / f"{name}-index")).read_text() == whole.read_text()


def test_the_downloads_lead_from_the_registry_to_the_mirror(export, tmp_path):
    export("--locked", "--crate", "Lib@1.0.0", "--dl", "https://mirror.example/{prefix}/{crate}-{version}.crate")
    assert json.loads((tmp_path / "index/config.json").read_text()) == {
        "dl": "https://mirror.example/{prefix}/{crate}-{version}.crate"
    }
    assert list(csv.DictReader((tmp_path / "index/downloads.csv").read_text().splitlines())) == [
        {
            "crate": "Lib",
            "version": "1.0.0",
            "crate_file": "Lib-1.0.0.crate",
            "crate_url": "https://static.crates.io/crates/Lib/Lib-1.0.0.crate",
            "checksum": "a" * 64,
            "mirror_url": "https://mirror.example/3/L/Lib-1.0.0.crate",
        }
    ]


def test_a_lockfile_keeps_yanked_and_proxied_releases_and_names_the_others(export, tmp_path, caplog):
    packages = [
        ("Lib", "1.2.0", CRATES_IO, "0"),
        ("Lib", "1.0.0", "sparse+https://proxy.example/", "a"),
        ("extra", "1.0.0", "sparse+https://private.example/", "f"),
    ]
    export("--locked", "--lockfile", lockfile(tmp_path, *packages))
    assert exported(tmp_path / "index") == ["Lib 1.0.0", "Lib 1.2.0"]
    assert "another registry: extra 1.0.0" in caplog.text


@pytest.mark.parametrize(
    ("package", "message"),
    [
        (("Lib", "1.5.0", CRATES_IO, "0"), "needs Lib 1.5.0, which"),
        (("Lib", "1.0.0", CRATES_IO, "0"), "another checksum"),
    ],
)
def test_a_lockfile_that_the_index_cannot_serve_writes_nothing(export, tmp_path, package, message):
    with pytest.raises(CratehouseError, match=message):
        export("--locked", "--lockfile", lockfile(tmp_path, package))
    assert not (tmp_path / "index").exists()


def test_a_crate_without_a_lockfile_is_refused(export):
    with pytest.raises(CratehouseError, match="no lockfile for `broken`"):
        export("--locked", "--crate", "broken")


@pytest.mark.parametrize("options", [["--locked"], ["--crate", "app@1.0.0"], ["--lockfile", "x"], ["--dl", "mirror"]])
def test_wrong_usage(export, options):
    assert export(*options).exit_code == 2
