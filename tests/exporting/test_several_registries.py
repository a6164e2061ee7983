"""Exports and lockfiles of a warehouse that holds a private registry beside crates.io."""

import tomllib

import pytest
from typer.testing import CliRunner

from cargo_project import CargoProject
from cratehouse import CratehouseError
from cratehouse.cli import app
from support import ROOT, Warehouse, needs_cargo, write_files

CASE = ROOT / "tests/fixtures/cases/two-registries"
URL, PRIVATE = "sparse+https://registry.example/index/", "registry.example/index"


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    data = tmp_path_factory.mktemp("two") / "data"
    Warehouse(data).build(CASE / "private", CASE / "public", registries=[f"{URL}={CASE / 'private'}"])
    return lambda *arguments: CliRunner().invoke(
        app, [*map(str, arguments), "--data", str(data)], catch_exceptions=False
    )


def files_in(folder):
    return {str(path.relative_to(folder)): path.read_bytes() for path in folder.glob("*/**/*") if path.is_file()}


@pytest.mark.parametrize(("registry", "source"), [("crates.io", "public"), (URL, "private"), (PRIVATE, "private")])
def test_each_registry_comes_back_by_itself(run, tmp_path, registry, source):
    run("export", "index", tmp_path, "--registry", registry)
    assert files_in(tmp_path) == files_in(CASE / source)
    assert ("registry.example" in (tmp_path / "config.json").read_text()) == (source == "private")


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        (["--crate", "billing"], ["billing-1.0.0", "ledger-1.2.0", "rates-2.0.0"]),
        (["--crate", "billing", "--registry", "crates.io"], ["clock-1.0.0", "clock-1.1.0"]),
        (["--crate", "ledger", "--registry", "crates.io"], ["ledger-1.0.0", "ledger-1.9.0"]),
        (["--crate", "crates.io/ledger"], ["ledger-1.0.0", "ledger-1.9.0"]),
    ],
)
def test_a_crate_chooses_the_registry_and_paths_have_plain_names(run, tmp_path, options, expected):
    run("export", "sidecars", tmp_path, *options)
    assert sorted(files_in(tmp_path)) == [f"{name[0]}/{name[1:3]}/{name}.crate.json" for name in expected]


@pytest.mark.parametrize("options", [[], ["--registry", "elsewhere"], ["--crate", "clock", "--crate", "rates"]])
def test_an_unclear_choice_lists_the_registries(run, tmp_path, options):
    with pytest.raises(CratehouseError, match=f"--registry.*{PRIVATE}"):
        run("export", "index", tmp_path, *options)


def test_a_lockfile_names_each_source_and_a_plain_name(run):
    own, ledger = tomllib.loads(run("resolve", "crates.io/ledger", "--format", "lock").stdout)["package"]
    assert (own["dependencies"], ledger["name"]) == (["ledger"], "ledger")
    assert ledger["source"] == "registry+https://github.com/rust-lang/crates.io-index"


@needs_cargo
def test_cargo_writes_that_lockfile_from_the_two_locked_exports(run, tmp_path):
    ours = write_files(tmp_path, {"Cargo.lock": run("resolve", "billing", "--format", "lock").stdout}) / "Cargo.lock"
    for registry, folder in (("crates.io", "public"), (PRIVATE, "private/index")):
        run("export", "index", tmp_path / folder, "--locked", "--lockfile", ours, "--registry", registry)
    project = CargoProject(tmp_path, tmp_path / "public").depending_on("billing", "1.0.0")
    manifest, config = tmp_path / "package/Cargo.toml", tmp_path / "home/config.toml"
    manifest.write_text(manifest.read_text().replace("{ version", '{ registry = "private", version'))
    config.write_text(
        f'{config.read_text()}[registries.private]\nindex = "{URL}"\n'
        f'[source.remote]\nregistry = "{URL}"\nreplace-with = "copy"\n'
        f'[source.copy]\nlocal-registry = "{tmp_path}/private"\n'
    )
    project.cargo("generate-lockfile")
    assert project.lockfile.read_text() == ours.read_text()
