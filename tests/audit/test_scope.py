"""Scopes against `cargo tree`. Every crate has an advisory, so that the audit lists every package."""

import json

import pytest

from advisory_support import advisory, write_advisories
from project_support import SUM, Cargo, audit_json, findings, manifest
from support import Warehouse, dep, needs_cargo, release, write_files

pytestmark = [needs_cargo, pytest.mark.slow]

LINUX, WINDOWS = "x86_64-unknown-linux-gnu", "x86_64-pc-windows-msvc"
_LEAVES = "both generator tested testing building compiler windows unix weakly gated renamed inherited outer".split()  # noqa: SIM905
RELEASES = [
    *map(release, _LEAVES),
    release("renamed", "2.0.0"),
    release("deep", "1.0.0", dep("both")),
    release("harness", "1.0.0", dep("tested"), dep("generator", kind="build")),
    release(
        "shipped",
        "1.0.0",
        dep("deep"),
        dep("compiler", kind="build"),
        dep("windows", target="cfg(windows)"),
        dep("unix", target="cfg(unix)"),
        *(dep(name, optional=True) for name in ("testing", "building", "weakly")),
        features={"default": ["weakly?/default"], "test": ["dep:testing"], "build": ["dep:building"]},
    ),
]
APP = """
[dependencies]
shipped = "1"
core = { path = "../core" }
outside = { path = "../../outside" }
new = { package = "renamed", version = "2" }
gated = { version = "1", optional = true }
[build-dependencies]
shipped = { version = "1", features = ["build"] }
[dev-dependencies]
both = "1"
harness = "1"
renamed = "1"
shipped = { version = "1", features = ["test"] }
"""


def stub(record):
    tables = "".join(
        f"[{'target.' + json.dumps(each['target']) + '.' if each['target'] else ''}"
        f"{'build-' * (each['kind'] == 'build')}dependencies.{each['name']}]\n"
        f'version = "{each["req"]}"\noptional = {json.dumps(each["optional"])}\n'
        for each in record["deps"]
    )
    features = "".join(f"{name} = {json.dumps(values)}\n" for name, values in record["features"].items())
    folder = f"{record['name']}-{record['vers']}"
    return {
        f"{folder}/Cargo.toml": manifest(f"{tables}[features]\n{features}", record["name"], record["vers"]),
        f"{folder}/.cargo-checksum.json": json.dumps({"files": {}, "package": SUM}),
    }


@pytest.fixture(scope="module")
def registry(tmp_path_factory):
    folder = tmp_path_factory.mktemp("scope")
    releases = [each | {"features": {"default": []} | each["features"]} for each in RELEASES]
    advisories = [advisory(name.upper(), name) for name in {each["name"] for each in releases}]
    warehouse = Warehouse(folder / "data").load(*releases, advisories=write_advisories(folder / "db", *advisories))
    stubs = {name: text for each in releases for name, text in stub(each).items()}
    warehouse.cargo = Cargo(folder / "home", vendored=write_files(folder / "vendor", stubs))
    return warehouse


def workspace(registry, folder, resolver="2"):
    top = f'[workspace]\nmembers = ["app"]\nresolver = "{resolver}"\n[workspace.dependencies]\ninherited = "1"\n'
    files = {
        "ours/Cargo.toml": top,
        "ours/app/Cargo.toml": manifest(APP, "app"),
        "ours/core/Cargo.toml": manifest("[build_dependencies]\ninherited = { workspace = true }", "core"),
        "outside/Cargo.toml": manifest('[dependencies]\nouter = "1"\n[dev-dependencies]\ntested = "1"', "outside"),
    }
    registry.cargo.run(write_files(folder, files) / "ours", "cargo", "generate-lockfile")
    return folder / "ours"


def scopes(registry, *arguments):
    return {f"{each['crate']} v{each['version']}": each["scope"] for each in findings(audit_json(registry, *arguments))}


@pytest.mark.parametrize("resolver", ["1", "2"])
@pytest.mark.parametrize("target", ["all", LINUX, WINDOWS])
def test_scope_equals_cargo_tree(registry, tmp_path, resolver, target):
    folder, expected = workspace(registry, tmp_path, resolver), {}
    for scope, kinds in {"dev": "all", "build": "normal,build", "normal": "normal"}.items():
        options = ["--workspace", "--all-features", "--prefix", "none", "--target", target, "-e", kinds]
        lines = registry.cargo.run(folder, "cargo", "tree", *options).splitlines()
        expected |= {line.removesuffix(" (*)"): scope for line in lines if " v" in line and "(/" not in line}
    found = scopes(registry, folder, *(["--target", target] if target != "all" else []))
    # Only `weakly?/default` brings it into the lockfile. No build has it.
    assert found.pop("weakly v1.0.0") == "unused"
    assert found == expected
    assert set(expected.values()) == {"normal", "build", "dev"}


def test_the_path_is_the_one_that_ships_and_no_dev_leaves_out_the_rest(registry, tmp_path):
    folder = workspace(registry, tmp_path)
    [both] = [each for each in findings(audit_json(registry, folder)) if each["crate"] == "both"]
    assert both["path"] == ["app 0.1.0", "shipped 1.0.0", "deep 1.0.0", "both 1.0.0"]
    shipped = {name: scope for name, scope in scopes(registry, folder).items() if scope != "dev"}
    assert scopes(registry, folder, "--no-dev") == shipped
    assert scopes(registry, folder / "app", "--no-dev") == shipped


@pytest.mark.parametrize("text", [None, "[package\n", manifest(name="app")], ids=["absent", "broken", "outdated"])
def test_in_doubt_a_dependency_counts_as_normal(registry, tmp_path, text):
    folder = workspace(registry, tmp_path)
    (folder / "app" / "Cargo.toml").unlink()
    write_files(folder, {"app/Cargo.toml": text} if text else {})
    found = scopes(registry, folder / "Cargo.lock", "--no-dev")
    assert (found["harness v1.0.0"], found["testing v1.0.0"], found["generator v1.0.0"]) == (
        "normal",
        "normal",
        "build",
    )
