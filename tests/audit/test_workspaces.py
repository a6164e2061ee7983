"""Random workspaces, with the real Cargo as the judge. CRATEHOUSE_WORKSPACES sets their number."""

import os
import random
import shutil
from collections import Counter
from itertools import chain, count

import pytest

from advisory_support import advisory, write_advisories
from plan_support import check_plans, fix_json
from project_support import Cargo, audit_json, findings
from random_workspaces import RandomWorkspace, random_advisories
from resolution_support import at, random_registry
from support import Warehouse, needs_cargo

pytestmark = [needs_cargo, pytest.mark.slow]

WORKSPACES = int(os.environ.get("CRATEHOUSE_WORKSPACES", 24))
# Seeds of rare traits, and whether the workspace is edited: a patch against `--precise`, two copies of a crate that
# merge or move, a member's new version, a stale lockfile whose requirement is raised, a package that doubles, and a
# requirement that is raised to a patch.
RARE = {785: True, 55: True, 220: False, 238: True, 430: True, 499: True, 564: False}


@pytest.fixture(scope="module")
def registry(tmp_path_factory):
    folder, rng = tmp_path_factory.mktemp("registry"), random.Random(int(os.environ.get("CRATEHOUSE_DRAW", 3)))
    records = random_registry(rng, 16)
    warehouse = Warehouse(folder / "data").load(
        *records, advisories=write_advisories(folder / "db", *random_advisories(rng))
    )
    warehouse.cargo = Cargo(folder / "home", folder / "data-index")
    warehouse.cargo.environment["RUSTC_BOOTSTRAP"] = "1"
    return warehouse


@pytest.fixture(scope="module")
def workspaces(registry, tmp_path_factory):
    """Cargo locked each some years ago. Every other one has been edited since."""
    top, found = tmp_path_factory.mktemp("workspaces"), []
    for seed in chain(RARE, (each for each in count() if each not in RARE)):
        workspace = RandomWorkspace(top / f"workspace{seed}", seed)
        options = ["-Zunstable-options", "--publish-time", at(2021 + seed % 3)]
        if not registry.cargo.attempt(workspace.folder, "cargo", "generate-lockfile", *options).returncode:
            found.append(workspace.folder)
            if RARE.get(seed, len(found) % 2):
                workspace.edit()
        if len(found) == WORKSPACES:
            return found
    raise AssertionError


@pytest.fixture
def copies(workspaces, tmp_path):
    return [shutil.copytree(folder, tmp_path / "copies" / folder.name) for folder in workspaces]


def test_a_lockfile_is_stale_exactly_when_cargo_says_so(registry, workspaces):
    report = audit_json(registry, *(folder / "Cargo.toml" for folder in workspaces))
    ours = {each["project"] for each in findings(report) if each["kind"] == "stale_lockfile"}
    locked = ("cargo", "update", "--workspace", "--locked")
    cargos = {folder.name for folder in workspaces if registry.cargo.attempt(folder, *locked).returncode}
    print(f"{len(cargos)} of {len(workspaces)} are stale")
    assert ours == cargos
    assert 0 < len(cargos) < len(workspaces)


def test_without_a_lockfile_we_lock_what_cargo_locks(registry, copies, warehouse, tmp_path):
    # No advisory affects these releases, so a plan has nothing to fix and writes the lockfile that it starts from.
    unrelated = write_advisories(tmp_path / "db", advisory("RUSTSEC-2099-0001", "unrelated"))
    warehouse.build(registry.data.with_name("data-index"), advisories=unrelated)
    differing = []
    for folder in copies:
        (lockfile := folder / "Cargo.lock").unlink()
        if registry.cargo.attempt(folder, "cargo", "generate-lockfile").returncode:
            with pytest.raises(AssertionError, match="none could be made"):
                fix_json(warehouse, folder / "Cargo.toml")
            continue
        expected = lockfile.read_text()
        lockfile.unlink()
        fix_json(warehouse, folder / "Cargo.toml", "--write")
        if lockfile.read_text() != expected:
            differing.append(folder.name)
    assert differing == []


@pytest.mark.parametrize("options", [[], ["--manifests"]], ids=["lockfile", "manifests"])
def test_a_written_plan_satisfies_cargo_and_closes_what_it_says(registry, copies, tmp_path, options):
    plans, wrong = check_plans(registry, registry.cargo.attempt, copies, tmp_path / "commands", *options)
    kinds = Counter(each["fix"]["kind"] for plan in plans for each in plan["remains"])
    print(f"{sum(len(plan['closes']) for plan in plans)} closed, left: {kinds}", *wrong, sep="\n")
    assert wrong == []
    assert any(plan["manifest_changes"] for plan in plans) == bool(options)
    assert any(each["advisory"] for plan in plans for each in plan["closes"])
