"""`build --projects`: the `project_*` tables, and the history of findings."""

import shutil

import pytest

from advisory_support import advisory, write_advisories
from cratehouse import CratehouseError
from project_support import CRITICAL, manifest, package, project, write_project
from support import Warehouse, dep, git, release, write_files

RELEASES = [
    release("weak"),
    release("weak", "1.1.0"),
    release("weak", "2.0.0"),
    release("weak", "3.0.0-rc"),
    release("middle", "1.0.0", dep("weak")),
    release("fine"),
]
WEAK = advisory("WEAK", "weak", [">= 1.1.0"], cvss=CRITICAL)
EVENTS = "SELECT concat_ws(' ', event, project, crate, version, coalesce(advisory, kind)) FROM project_events"


def commit(repository):
    git(repository, "init", "-b", "main")
    git(repository, "add", "--all")
    git(repository, "commit", "-m", "Update")
    return repository


@pytest.fixture(scope="module")
def team(tmp_path_factory):
    folder = tmp_path_factory.mktemp("team")
    fork = "git+https://me:secret@git.example/fork#abc"
    for_tests = '[dev-dependencies]\nfork.git = "https://me:secret@git.example/fork"'
    files = {
        "api/Cargo.toml": manifest(f'[dependencies]\nmiddle = "1"\n{for_tests}'),
        "api/Cargo.lock": project("fork", "middle")
        + package("middle", "1.0.0", "weak")
        + package("weak")
        + package("fork", source=fork, checksum=None),
        "libs/parser/Cargo.toml": manifest('[dependencies]\nweak = "=1.0.0"'),
        "libs/parser/deny.toml": '[advisories]\nignore = [{ id = "WEAK" }]',
        "broken/Cargo.lock": "<<<<<<< HEAD",
    }
    remote = commit(write_project(folder / "shop.git", "weak 1.0.0"))
    projects = [write_files(folder / "code", files), remote.as_uri()]
    warehouse = Warehouse(folder / "data")
    return warehouse.load(*RELEASES, advisories=write_advisories(folder / "db", WEAK), projects=projects)


def test_folders_libraries_and_repositories_are_projects(team):
    assert team.rows("SELECT project, package_count, locked, error IS NOT NULL FROM projects") == [
        ("api", 4, True, False),
        ("broken", None, None, True),
        ("libs/parser", 2, False, False),
        ("shop", 2, True, False),
    ]
    assert "Findings of projects: 3 opened, 0 closed." in str(team.summary)
    assert "broken/Cargo.lock is not a valid Cargo.lock" in str(team.summary)


def test_packages_and_edges(team):
    query = "SELECT crate, depth, scope, newest_compatible, newest FROM project_packages WHERE project = 'api'"
    assert team.rows(query) == [
        ("fork", 1, "dev", None, None),
        ("middle", 1, "normal", "1.0.0", "1.0.0"),
        ("mine", 0, "normal", None, None),
        ("weak", 2, "normal", "1.1.0", "2.0.0"),
    ]
    assert team.column("SELECT source FROM project_packages WHERE crate = 'fork'") == [
        "git+https://git.example/fork#abc"
    ]
    edges = team.rows("SELECT crate, dependency FROM project_edges WHERE project = 'api'")
    assert edges == [("middle", "weak"), ("mine", "fork"), ("mine", "middle")]


def test_findings_and_the_changes_that_close_them(team):
    assert team.rows("SELECT project, severity, ignored, fix.kind FROM project_findings") == [
        ("api", "critical", False, "update"),
        ("libs/parser", "critical", True, "manifest"),
        ("shop", "critical", False, "update"),
    ]
    assert team.rows("FROM project_changes") == [
        ("cargo update -p weak@1.0.0 --precise 1.1.0", 2, 2, "critical", ["api", "shop"])
    ]


def test_a_finding_opens_and_closes_whatever_changed(warehouse, tmp_path):
    app, db = write_project(tmp_path / "app", "weak 1.0.0", "fine 1.0.0"), tmp_path / "db"
    seen = []

    def news(*releases):
        warehouse.load(*releases, advisories=db, projects=[app])
        new = warehouse.column(EVENTS)[len(seen) :]
        seen.extend(new)
        return new

    write_advisories(db, WEAK)
    assert news(*RELEASES) == ["opened app weak 1.0.0 WEAK"]
    first_seen = warehouse.value("SELECT first_seen_at FROM project_findings")
    assert (news(*RELEASES), warehouse.summary.published) == ([], False)

    write_advisories(db, WEAK, advisory("NEW", "fine"))
    assert news(*RELEASES[:-1], release("fine", yanked=True)) == [
        "opened app fine 1.0.0 NEW",
        "opened app fine 1.0.0 yanked",
    ]
    assert warehouse.value("SELECT first_seen_at FROM project_findings WHERE crate = 'weak'") == first_seen

    # Neither a project nor an advisory that cannot be read closes anything.
    write_advisories(db, WEAK, ("crates/fine/NEW.md", "Cut short"))
    write_project(app, "weak 1.1.0", "fine 1.0.0")
    assert news(*RELEASES) == ["closed app weak 1.0.0 WEAK", "closed app fine 1.0.0 yanked"]
    shutil.rmtree(app)
    with pytest.raises(CratehouseError, match="app does not exist"):
        news(*RELEASES)
    assert warehouse.column(EVENTS) == seen
    assert warehouse.rows("SELECT project, package_count, error IS NOT NULL FROM projects") == [("app", 3, True)]
    assert warehouse.column("SELECT advisory FROM project_findings") == ["NEW"]
    assert warehouse.value("SELECT count(*) FROM project_edges") == 2

    write_project(app, "weak 1.1.0")
    assert warehouse.build().column(EVENTS)[len(seen) :] == ["closed app fine 1.0.0 NEW"]


def test_a_new_commit_is_fetched_and_a_project_keeps_its_name(warehouse, tmp_path):
    first, second = tmp_path / "first", tmp_path / "second"
    write_project(first / "web", "fine 1.0.0")
    commit(write_project(second / "api", "weak 1.0.0").parent)
    warehouse.load(*RELEASES, advisories=write_advisories(tmp_path / "db", WEAK), projects=[first, second.as_uri()])
    write_project(first / "api", "fine 1.0.0")
    commit(write_project(second / "api", "weak 1.1.0").parent)
    assert warehouse.build().column("SELECT project FROM projects") == ["api", "first/api", "web"]
    assert warehouse.column(EVENTS) == ["opened api weak 1.0.0 WEAK", "closed api weak 1.0.0 WEAK"]
