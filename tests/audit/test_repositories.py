"""`audit` of a whole repository: which projects it finds, which ignore files, and what a change brought in."""

import shlex

import pytest

from advisory_support import advisory, write_advisories
from cratehouse.builder.summary import PartlyFailed
from project_support import audit_json, findings, manifest, run_audit, write_project
from support import Warehouse, git, in_process, release, write_files

pytestmark = pytest.mark.slow

WEAK, OTHER = "RUSTSEC-2099-0001", "RUSTSEC-2099-0002"
IGNORE = f'[advisories]\nignore = ["{WEAK}"]\n'


@pytest.fixture(scope="module")
def registry(tmp_path_factory):
    folder = tmp_path_factory.mktemp("repositories")
    advisories = write_advisories(folder / "db", advisory(WEAK, "weak", [">= 1.2"]), advisory(OTHER, "other"))
    releases = [release("weak"), release("weak", "1.1.0"), release("weak", "1.2.0", rust_version="1.80")]
    return Warehouse(folder / "data").load(*releases, release("other"), release("fine"), advisories=advisories)


def commit(folder):
    git(folder, "add", "--all")
    git(folder, "commit", "-m", "Change")


def test_the_top_project_is_first_and_a_shared_finding_stands_once(registry, tmp_path):
    for folder in ("", "a/tests/fixture", "fuzz"):
        write_project(tmp_path / "zoo" / folder, "weak 1.0.0")
    lines = run_audit(registry, tmp_path / "zoo").stdout.splitlines()
    assert lines[0] == "== zoo =="
    assert sum(WEAK in line for line in lines) == 1
    assert "    also in   a/tests/fixture, fuzz" in lines
    assert [line for line in lines if "Vulnerabilities: 1." in line] == [lines[-1]]


@pytest.mark.parametrize(
    ("excluded", "expected"),
    [([], ["a/tests/fixture", "fuzz"]), (["tests"], ["fuzz"]), (["/tests", "f*z"], ["a/tests/fixture"])],
)
def test_exclude_takes_the_patterns_of_gitignore(registry, tmp_path, excluded, expected):
    for folder in ("a/tests/fixture", "fuzz"):
        write_project(tmp_path / folder, "fine 1.0.0")
    report = audit_json(registry, tmp_path, *(word for each in excluded for word in ("--exclude", each)))
    assert [each["project"] for each in report["projects"]] == expected


def test_a_build_remembers_what_it_excludes(warehouse, tmp_path):
    for folder in ("app", "examples/old"):
        write_project(tmp_path / "code" / folder, "weak 1.0.0")
    advisories = write_advisories(tmp_path / "db", advisory(WEAK, "weak"))
    warehouse.load(release("weak"), advisories=advisories, projects=[tmp_path / "code"], exclude=["examples"])
    write_project(tmp_path / "code" / "web", "weak 1.0.0")
    assert warehouse.build().column("SELECT project FROM projects") == ["app", "web"]


@pytest.mark.parametrize(
    ("file", "code"),
    [
        ("repo/deny.toml", 0),
        ("repo/.cargo/deny.toml", 0),
        ("repo/app/.cargo/audit.toml", 0),
        ("home/audit.toml", 0),
        ("repo/.cargo/audit.toml", 1),
    ],
)
def test_ignore_files_are_found_where_their_tools_find_them(registry, tmp_path, monkeypatch, file, code):
    monkeypatch.setenv("CARGO_HOME", str(tmp_path / "home"))
    write_files(tmp_path, {file: IGNORE})
    assert run_audit(registry, write_project(tmp_path / "repo" / "app", "weak 1.0.0")).exit_code == code


def test_an_ignore_that_matches_nothing_and_the_checks_that_we_lack_are_named(registry, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write_files(write_project(tmp_path, "fine 1.0.0"), {"deny.toml": IGNORE + "[bans]\n[licenses]\n"})
    result = run_audit(registry, tmp_path, "--ignore", OTHER)
    assert (result.exit_code, result.stdout.splitlines()[1:]) == (
        0,
        [
            f"--ignore ignores {OTHER}, which matches nothing.",
            f"deny.toml ignores {WEAK}, which matches nothing.",
            "We do not check [bans], [licenses] of deny.toml. cargo-deny does.",
        ],
    )


@pytest.mark.parametrize(
    ("files", "found"),
    [
        ({}, 0),
        ({".cargo/config.toml": '[resolver]\nincompatible-rust-versions = "fallback"'}, 1),
        ({".cargo/config": '\ufeffresolver.incompatible-rust-versions = "fallback"\r\n'}, 1),
        ({".cargo/config.toml": '[resolver]\nincompatible-rust-versions = "Fallback"'}, None),
    ],
)
def test_cargos_configuration_steers_what_is_locked(registry, tmp_path, files, found):
    text = manifest('[dependencies]\nweak = "1"').replace("[lib]", 'rust-version = "1.70"\n[lib]')
    result = run_audit(registry, write_files(tmp_path, files | {"app/Cargo.toml": text}) / "app")
    assert result.exit_code == (2 if found is None else found)
    assert ("config.toml is not a valid configuration" in result.stderr) == (found is None)


@pytest.mark.parametrize(
    ("locked", "code", "changes"),
    [
        (["weak 1.0.0", "fine 1.0.0"], 0, [("fine", None, "1.0.0")]),
        (["weak 1.1.0"], 0, [("weak", "1.0.0", "1.1.0")]),
        (["weak 1.0.0", "other 1.0.0"], 1, [("other", None, "1.0.0")]),
    ],
)
def test_with_a_base_only_what_the_change_brings_in_fails(registry, tmp_path, locked, code, changes):
    git(write_project(tmp_path, "weak 1.0.0"), "init", "-b", "main")
    commit(tmp_path)
    # What the base has fixed since the two parted is not the change's doing.
    git(tmp_path, "branch", "change")
    commit(write_project(tmp_path, "weak 1.2.0"))
    git(tmp_path, "checkout", "change")
    write_project(tmp_path, *locked)
    report = audit_json(registry, tmp_path, "--base", "main")
    assert [(each["crate"], each["from"], each["to"]) for each in report["changes"]] == changes
    assert [each["crate"] for each in findings(report) if each["in_base"]] == ["weak"]
    assert [run_audit(registry, tmp_path, *more).exit_code for more in (["--base", "main"], [])] == [code, 1]


def test_a_base_that_does_not_exist_is_an_error(registry, tmp_path):
    git(write_project(tmp_path, "fine 1.0.0"), "init", "-b", "main")
    commit(tmp_path)
    result = run_audit(registry, tmp_path, "--base", "origin/main")
    assert (result.exit_code, "has no commit `origin/main`" in result.stderr) == (2, True)


def with_fixtures(folder, readable=()):
    """A sound project at the top and one below it, and twelve that cannot be read."""
    for name in ("", "fuzz", *readable):
        write_project(folder / name, "fine 1.0.0")
    broken = [*(f"tests/data/case{number}/inner" for number in range(11)), "odd [1]"]
    return write_files(folder, {f"{name}/Cargo.lock": "<<<<<<< HEAD" for name in broken})


@pytest.mark.parametrize(
    ("readable", "advice"),
    [
        ([], r"all 12: --exclude '/odd \[1]' --exclude /tests"),
        (["tests/good"], r"all 12: --exclude '/odd \[1]' --exclude /tests/data"),
        (["tests/data/good"], r"all 12, and 1 that can be read: --exclude '/odd \[1]' --exclude /tests/data"),
    ],
)
def test_unreadable_fixtures_are_summed_up_with_the_option_that_leaves_them_out(registry, tmp_path, readable, advice):
    result = run_audit(registry, with_fixtures(tmp_path, readable))
    *named, last = result.stderr.splitlines()
    assert (result.exit_code, len(named), last.endswith(advice), "9 more" in last) == (2, 3, True, True), last
    assert run_audit(registry, tmp_path, *shlex.split(advice.partition(": ")[2])).exit_code == 0


def test_only_a_project_that_was_named_or_was_once_read_fails_a_build(warehouse, tmp_path):
    code = with_fixtures(tmp_path / "code")
    warehouse.load(release("fine"), projects=[code])
    lines = [line for line in str(warehouse.summary).splitlines() if "Never read" in line or "--exclude /tests" in line]
    assert (len(lines), warehouse.value("SELECT count(error) FROM projects")) == (4, 12)
    assert in_process("status", "--max-age", "1h", "--data", warehouse.data).returncode == 0
    write_files(code, {"fuzz/Cargo.lock": "<<<<<<< HEAD"})
    with pytest.raises(PartlyFailed) as failed:
        warehouse.build()
    assert list(failed.value.summary.failures) == ["project fuzz"]
    with pytest.raises(PartlyFailed, match="odd"):
        warehouse.build(projects=[write_project(tmp_path / "sound", "fine 1.0.0"), code / "odd [1]"])
