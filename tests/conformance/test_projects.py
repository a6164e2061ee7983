"""`audit` on lockfiles that Cargo wrote: its findings against cargo-audit, and its fixes run by Cargo.

CRATEHOUSE_LOCKFILES sets their number.
"""

import json
import os
import shutil
import subprocess
import tomllib
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from itertools import count

import jsonschema
import pytest

from cargo_projects import cargo_environment, write_projects
from plan_support import check_plans
from project_support import audit_json, findings, locked_packages, raise_requirements, run_audit

LOCKFILES = int(os.environ.get("CRATEHOUSE_LOCKFILES", 24))


@pytest.fixture(scope="module")
def environment(reference, tmp_path_factory):
    home = tmp_path_factory.mktemp("cargo") / "home"
    environment = cargo_environment(home, reference / "index")
    # With the yank check on, cargo-audit would ask crates.io.
    (home / "audit.toml").write_text("[yanked]\nenabled = false\n")
    return environment


@pytest.fixture(scope="module")
def projects(whole, environment, tmp_path_factory):
    folders = write_projects(tmp_path_factory.mktemp("projects"), whole.data, environment, LOCKFILES)
    return {folder.name: folder for folder in folders}


@pytest.fixture(scope="module")
def report(whole, projects):
    return audit_json(whole, *projects.values())


def test_the_lockfiles_are_of_every_version(projects):
    documents = [tomllib.loads((folder / "Cargo.lock").read_text()) for folder in projects.values()]
    assert {each.get("version", 1 if "metadata" in each else 2) for each in documents} == {1, 2, 3, 4}


def test_the_findings_equal_those_of_cargo_audit(reference, projects, report, environment):
    def run(folder):
        command = ["cargo-audit", "audit", "--no-fetch", "--json", "--db", reference / "advisory-db"]
        done = subprocess.run(command, cwd=folder, env=environment, capture_output=True, text=True)
        assert done.stdout, done.stderr
        return json.loads(done.stdout)

    with ThreadPoolExecutor(2) as pool:
        reports = dict(zip(projects, pool.map(run, projects.values()), strict=True))
    expected = []
    for name, theirs in reports.items():
        expected += [
            (name, each["advisory"]["id"], each["package"]["name"], each["package"]["version"], kind)
            for kind, listed in (theirs["warnings"] | {"vulnerability": theirs["vulnerabilities"]["list"]}).items()
            for each in listed
        ]
    ours = [
        tuple(each[key] for key in ("project", "advisory", "crate", "version", "kind")) for each in findings(report)
    ]
    assert sorted(ours) == sorted(expected)
    assert {kind for *_, kind in ours} >= {"vulnerability", "unsound", "unmaintained"}
    assert {each["crate"] for each in report["not_checked"]} == {"cratehouse-probe"}
    print(f"{len(ours)} findings in {len(projects)} lockfiles")


def test_cargo_confirms_every_fix(whole, projects, report, environment, tmp_path):
    affected = set(whole.rows("SELECT advisory, crate, version FROM affected_versions"))
    wrong = []

    def key_of(finding):
        return finding["project"], json.dumps([finding["fix"]["changes"], finding["fix"]["commands"]])

    def after(number, finding):
        """What is locked after the fix, or after a full update where there is none. Cargo's error if it fails."""
        folder = shutil.copytree(projects[finding["project"]], tmp_path / str(number))
        raise_requirements(folder, finding["fix"])
        for command in finding["fix"]["commands"] or [["cargo", "update"]]:
            done = subprocess.run(command, cwd=folder, env=environment, capture_output=True, text=True)
            if done.returncode:
                return done.stderr
        return locked_packages(folder)

    distinct = {key_of(each): each for each in findings(report)}
    with ThreadPoolExecutor(2) as pool:
        outcomes = dict(zip(distinct, pool.map(after, count(), distinct.values()), strict=True))
    for each in findings(report):
        locked, fix = outcomes[key_of(each)], each["fix"]
        # Another locked version of the crate is a finding of its own.
        others = locked_packages(projects[each["project"]]) - {(each["crate"], each["version"])}
        left = set() if isinstance(locked, str) else {one for one in locked if (each["advisory"], *one) in affected}
        # The advisories are newer than the index, so some name a release that it lacks.
        is_sure = fix["certain"] or "which the warehouse lacks" in fix["summary"]
        if isinstance(locked, str) or (bool(left - others) if fix["commands"] else not left) or not is_sure:
            wrong.append((each["project"], each["advisory"], each["crate"], each["version"], fix, left or locked))
    kinds = Counter(each["fix"]["kind"] for each in findings(report))
    print(kinds, *wrong, sep="\n")
    assert not wrong
    assert {"update", "manifest", "none"} <= kinds.keys() <= {"update", "manifest", "blocked", "none"}


@pytest.mark.parametrize("options", [[], ["--manifests"]], ids=["lockfile", "manifests"])
def test_cargo_confirms_every_plan(whole, projects, environment, tmp_path, options):
    def attempt(folder, *command):
        return subprocess.run(command, cwd=folder, env=environment, capture_output=True, text=True)

    # Each kind of plan takes half of the projects, with every version of the lockfile.
    some = [folder for number, folder in enumerate(projects.values()) if number // 4 % 2 == len(options)]
    copies = [shutil.copytree(folder, tmp_path / "copies" / folder.name) for folder in some]
    plans, wrong = check_plans(whole, attempt, copies, tmp_path / "commands", *options)
    closed, left = (sum(len(plan[key]) for plan in plans) for key in ("closes", "remains"))
    print(f"{closed} findings closed and {left} left in {len(plans)} lockfiles", *wrong, sep="\n")
    assert not wrong
    assert closed


def test_the_sarif_is_valid(whole, answers, projects):
    some = list(projects.values())[:10]
    result = run_audit(whole, *some, "absent.lock", "--format", "sarif", "--ignore", "RUSTSEC-2020-0071")
    schema, sarif = json.loads((answers / "sarif-schema-2.1.0.json").read_text()), json.loads(result.stdout)
    jsonschema.validate(sarif, schema, format_checker=jsonschema.FormatChecker())
    assert sarif["runs"][0]["results"]
