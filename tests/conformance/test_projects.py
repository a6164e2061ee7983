"""`audit` on lockfiles that Cargo wrote: its findings against cargo-audit, and its fixes run by Cargo.

CRATEHOUSE_LOCKFILES sets their number.
"""

import json
import os
import re
import shutil
import subprocess
import tomllib
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from itertools import count

import jsonschema
import pytest

from cargo_projects import cargo_environment, write_projects
from cratehouse.common.index_layout import index_path_of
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


def key_of(finding):
    """Findings with the same key have the same fix in the same project."""
    return finding["project"], json.dumps([finding["fix"]["changes"], finding["fix"]["commands"]])


@pytest.fixture(scope="module")
def locked_after(projects, report, environment, tmp_path_factory):
    """What Cargo locks after each fix, or after a full update where there is none. Cargo's error if it fails."""
    copies = tmp_path_factory.mktemp("fixed")

    def after(number, finding):
        folder = shutil.copytree(projects[finding["project"]], copies / str(number))
        raise_requirements(folder, finding["fix"])
        for command in finding["fix"]["commands"] or [["cargo", "update"]]:
            done = subprocess.run(command, cwd=folder, env=environment, capture_output=True, text=True)
            if done.returncode:
                return done.stderr
        return locked_packages(folder)

    distinct = {key_of(finding): finding for finding in findings(report)}
    with ThreadPoolExecutor(2) as pool:
        return dict(zip(distinct, pool.map(after, count(), distinct.values()), strict=True))


@pytest.fixture(scope="module")
def affected(whole):
    return set(whole.rows("SELECT advisory, crate, version FROM affected_versions"))


def test_cargo_confirms_every_fix(projects, report, locked_after, affected):
    wrong = []
    for finding in findings(report):
        locked, fix, advisory = locked_after[key_of(finding)], finding["fix"], finding["advisory"]
        # Another locked version of the crate is a finding of its own.
        others = locked_packages(projects[finding["project"]]) - {(finding["crate"], finding["version"])}
        left = set() if isinstance(locked, str) else {package for package in locked if (advisory, *package) in affected}
        if isinstance(locked, str) or (bool(left - others) if fix["commands"] else not left):
            wrong.append((finding["project"], advisory, finding["crate"], finding["version"], fix, left or locked))
    kinds = Counter(finding["fix"]["kind"] for finding in findings(report))
    print(kinds, *wrong, sep="\n")
    assert not wrong
    assert {"update", "manifest", "none"} <= kinds.keys() <= {"update", "manifest", "blocked", "none"}


def test_a_fix_is_uncertain_exactly_where_the_index_lacks_the_patched_releases(reference, report):
    """The advisories are newer than the index. The index's own files say what it lacks, and not the product."""

    def lacks_every_patch(finding):
        lines = (reference / "index" / index_path_of(finding["crate"])).read_text().splitlines()
        first_patched = set(re.findall(r">=\s*(\d+\.\d+\.[\w.-]+)", " ".join(finding["patched"])))
        return bool(first_patched) and first_patched.isdisjoint(json.loads(line)["vers"] for line in lines)

    uncertain = [finding for finding in findings(report) if not finding["fix"]["certain"]]
    without_a_fix = [finding for finding in findings(report) if not finding["fix"]["commands"]]
    assert uncertain == list(filter(lacks_every_patch, without_a_fix))
    assert uncertain


@pytest.mark.parametrize(
    ("options", "fixable"),
    [([], {"update"}), (["--manifests"], {"update", "manifest"})],
    ids=["lockfile", "manifests"],
)
def test_cargo_confirms_every_plan(whole, projects, environment, locked_after, affected, tmp_path, options, fixable):
    def attempt(folder, *command):
        return subprocess.run(command, cwd=folder, env=environment, capture_output=True, text=True)

    def brings_a_new_advisory(finding):
        before, after = locked_packages(projects[finding["project"]]), locked_after[key_of(finding)]
        advisories = [Counter(row[:2] for row in affected if row[1:] in locked) for locked in (before, after)]
        return not advisories[0] >= advisories[1]

    def only_merges_copies(finding):
        return any((finding["advisory"], *package) in affected for package in locked_after[key_of(finding)])

    # Each kind of plan takes half of the projects, with every version of the lockfile.
    half = [folder for number, folder in enumerate(projects.values()) if number // 4 % 2 == len(options)]
    copies = [shutil.copytree(folder, tmp_path / "copies" / folder.name) for folder in half]
    plans, wrong = check_plans(whole, attempt, copies, tmp_path / "commands", *options)
    closed, left = ([finding for plan in plans for finding in plan[key]] for key in ("closes", "remains"))
    print(f"{len(closed)} findings closed and {len(left)} left in {len(plans)} lockfiles", *wrong, sep="\n")
    assert not wrong
    assert closed
    assert [plan["doubt"] for plan in plans] == [None] * len(plans)
    # A plan may leave a finding that has a fix only if Cargo, given that fix, locks a release with another advisory,
    # or one more copy of a crate with an advisory that the project has already. A fix that leaves the advisory on
    # another copy may clash with that copy's own fixes.
    assert [
        finding
        for finding in left
        if finding["fix"]["kind"] in fixable and not brings_a_new_advisory(finding) and not only_merges_copies(finding)
    ] == []


def test_the_sarif_is_valid(whole, answers, projects):
    some = list(projects.values())[:10]
    result = run_audit(whole, *some, "absent.lock", "--format", "sarif", "--ignore", "RUSTSEC-2020-0071")
    schema, sarif = json.loads((answers / "sarif-schema-2.1.0.json").read_text()), json.loads(result.stdout)
    jsonschema.validate(sarif, schema, format_checker=jsonschema.FormatChecker())
    assert sarif["runs"][0]["results"]
