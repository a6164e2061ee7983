"""The projects of `fixtures/cases`, each of which stands for a kind of fault."""

import json
import shutil

import pytest

from message_server import Inbox
from project_support import audit_json, findings, run_audit
from support import ROOT, Warehouse, write_files

pytestmark = pytest.mark.slow

CASES = ROOT / "tests" / "fixtures" / "cases"
# Each has its own crates and advisories under the same names.
OWN_INDEX = sorted(
    case.name
    for case in CASES.iterdir()
    if (case / "project").is_dir() and (case / "index").is_dir()
    if [each.name for each in case.glob("advisories/**/*.*")] == ["RUSTSEC-2099-0001.md"]
    and not any(case.glob("*.crate"))
)


@pytest.fixture(scope="module")
def audit(tmp_path_factory):
    """One warehouse serves all the cases, whose crates get the number of their case after their names."""
    folder = tmp_path_factory.mktemp("cases")
    for number, case in enumerate(OWN_INDEX):
        crates = [path.name for path in (CASES / case / "index").glob("*/*/*")]
        for path in filter(lambda each: each.is_file(), (CASES / case).rglob("*")):
            name, text = f"{case}/{path.relative_to(CASES / case)}", path.read_text()
            for old, new in [*((crate, f"{crate}{number}") for crate in crates), ("2099-0001", f"2099-{number:04}")]:
                inside = "/project/" in name
                name, text = (
                    name if inside else f"{case}/" + name.removeprefix(f"{case}/").replace(old, new),
                    text.replace(old, new),
                )
            write_files(folder, {name if "/project/" in name else name.removeprefix(f"{case}/"): text})
    warehouse = Warehouse(folder / "data").build(folder / "index", advisories=folder / "advisories")

    def run(case, *options, below="", format="json"):
        result = run_audit(warehouse, folder / case / "project" / below, *options, "--format", format)
        text = result.stdout
        for path in (CASES / case / "index").glob("*/*/*"):
            text = text.replace(f"{path.name}{OWN_INDEX.index(case)}", path.name)
        return result.exit_code, json.loads(text) if format == "json" else text

    return run


def found(report):
    return [(each["crate"], each["version"], each["kind"]) for each in findings(report)]


LEAF = ("leaf", "1.0.0", "vulnerability")


@pytest.mark.parametrize(
    ("case", "below", "options", "expected"),
    [
        ("malicious-dev-dependency", "", ["--no-dev"], [("mocks", "1.0.0", "vulnerability")]),
        ("build-dependency-for-host", "", ["--target", "x86_64-pc-windows-msvc"], [LEAF]),
        ("stale-lockfile", "", [], [LEAF, ("app", "0.1.0", "stale_lockfile")]),
        ("lockfile-in-member", "member", [], [LEAF]),
        ("lockfile-in-member", "member/Cargo.lock", [], [LEAF]),
        ("lockfile-in-member", "member/Cargo.toml", [], [LEAF]),
        ("lockfile-in-member", "", [], [LEAF]),
        ("rust-version-without-lockfile", "", [], [LEAF]),
    ],
)
def test_no_false_all_clear(audit, case, below, options, expected):
    code, report = audit(case, *options, below=below)
    assert (code, found(report), len(report["projects"])) == (1, expected, 1)


@pytest.mark.parametrize("case", ["patch-without-lockfile", "replace-section"])
def test_a_fork_is_not_checked_and_is_no_project(audit, case):
    code, report = audit(case)
    assert (code, found(report), len(report["projects"])) == (0, [], 1)
    text = audit(case, format="table")[1]
    assert ("leaf 1.0.0  a fork at a path" in text, "fork (a fork that a patch names)" in text) == (True, True)


def test_what_no_build_holds_is_listed_and_does_not_fail(audit):
    code, report = audit("never-built")
    assert (code, [each["scope"] for each in findings(report)]) == (0, ["unused"])


def test_a_template_is_passed_over_with_a_note(audit):
    code, text = audit("template-manifest", format="table")
    assert (code, text.splitlines()[1].endswith("template (a template)."), len(text.splitlines())) == (0, True, 2)


@pytest.mark.parametrize(
    ("case", "kind", "words"),
    [
        ("empty-path", "update", "--precise 1.1.0"),
        ("feature-of-git-dependency", "update", "--precise 1.1.0"),
        ("fix-needs-newer-rust", "update", "--precise 1.1.1"),
        ("patched-release-missing", "none", "names leaf 1.11.1, which the warehouse lacks. Refresh"),
        ("shared-links", "manifest", "Raise cache to 2.0.0"),
        ("feature-removed", "blocked", "leaf 2.0.0 lacks the feature `legacy`, which app 0.1.0 asks for"),
        ("inherited-requirement", "manifest", "Raise twig to 2.0.0 and bark to 2.0.0"),
    ],
)
def test_the_fix(audit, case, kind, words):
    [fix] = [each["fix"] for each in findings(audit(case)[1])]
    assert (fix["kind"], words in fix["summary"], fix["certain"]) == (kind, True, kind != "none"), fix


def test_a_change_names_the_file_and_table_that_hold_the_requirement(audit):
    [changes] = [each["fix"]["changes"] for each in findings(audit("inherited-requirement")[1])]
    assert [(each["dependency"], each["file"], each["table"]) for each in changes] == [
        ("twig", "Cargo.toml", "workspace.dependencies"),
        ("bark", "two/Cargo.toml", "dependencies"),
    ]


def test_a_hijacked_crate(warehouse, tmp_path, monkeypatch):
    case = CASES / "hijacked-crate"

    def build(state):
        shutil.rmtree(tmp_path / "index", ignore_errors=True)
        shutil.copytree(case / state, tmp_path / "index")
        warehouse.build(tmp_path / "index", advisories=case / "advisories", projects=[case / "project"])

    build("before")
    with Inbox() as server:
        monkeypatch.setenv("CRATEHOUSE_NOTIFY", server.url)
        build("during")
        assert "infected: slices 0.3.10 (suspect" in server.messages[-1]["message"]
    monkeypatch.delenv("CRATEHOUSE_NOTIFY")
    assert warehouse.rows("SELECT project, kind, fix.kind, fix.commands FROM project_findings") == [
        ("careful", "yanked", "wait", []),
        ("infected", "suspect", "none", []),
    ]
    build("before")
    assert run_audit(warehouse, case / "project" / "infected").exit_code == 1
    deleted = audit_json(warehouse, case / "project" / "infected")["deleted"]
    assert [each["crate"] for each in deleted] == ["payload", "slices"]
    assert all("slices@0.3.10 --precise 0.3.9  # This is a downgrade" in each["fix"]["summary"] for each in deleted)
