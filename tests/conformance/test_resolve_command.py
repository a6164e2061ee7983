"""`cratehouse resolve` and `export index --locked` on the whole index."""

import json

import pyarrow as pa
import pytest

from cargo_project import CargoProject
from cratehouse import connect
from cratehouse.exporting.cargo_lock import cargo_lock, for_dependent
from cratehouse.querying.tree import DependencyTree
from cratehouse.resolution import Package, Request, Resolver, find_platform
from support import cli, needs_cargo


@pytest.fixture(scope="module")
def builds(answers):
    with pa.input_stream(answers / "builds.jsonl.zst") as stream:
        return [json.loads(line) for line in stream.read().splitlines()]


@pytest.fixture(scope="module")
def resolver(whole):
    with connect(whole.data) as connection:
        yield Resolver(connection)


def test_builds_have_cargos_packages_and_features(resolver, builds):
    def linked(case):
        root = Request(case["crate"], case["version"], case.get("features", ()), case.get("default_features", True))
        lockfile = resolver.lock(root)
        build = resolver.build(lockfile, root, find_platform(case["target"]), find_platform("x86_64-unknown-linux-gnu"))
        packages = DependencyTree.of(resolver, lockfile, build).packages()
        return {
            f"{each['crate']} {each['version']}": each["features"] for each in packages if each["scope"] == "normal"
        }

    assert builds
    assert [(case["crate"], case["target"]) for case in builds if linked(case) != case["packages"]] == []


@needs_cargo
def test_lockfiles_are_cargos_byte_for_byte(resolver, builds, reference, tmp_path):
    project, differing = CargoProject(tmp_path, reference / "index"), []
    for crate, version in sorted({(case["crate"], case["version"]) for case in builds}):
        lockfile = for_dependent(
            resolver, resolver.lock(Request(crate, version)), Package("cratehouse-probe", "0.0.0", None)
        )
        ours = cargo_lock(resolver, lockfile, 4)
        project.depending_on(crate, version).cargo("generate-lockfile")
        differing += [crate] * (ours != project.lockfile.read_text())
    assert differing == []


@needs_cargo
@pytest.mark.parametrize("crate", ["serde_json", "reqwest", "bevy"])
def test_cargo_writes_the_same_lockfile_from_a_locked_export(whole, reference, tmp_path, crate):
    version = whole.value("SELECT default_version FROM crates WHERE crate = ?", [crate])
    done = cli("export", "index", tmp_path / "index", "--locked", "--crate", crate, "--data", whole.data)
    assert done.returncode == 0, done.stderr
    locks = []
    for name, index in (("whole", reference / "index"), ("mirror", tmp_path / "index")):
        project = CargoProject(tmp_path / name, index).depending_on(crate, version)
        project.cargo("generate-lockfile")
        locks.append(project.lockfile.read_text())
    assert locks[0] == locks[1]
    assert f"Wrote {locks[0].count('checksum = '):,} releases" in done.stdout
