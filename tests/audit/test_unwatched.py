"""`closed` means fixed. A finding that is gone for another reason is `unwatched`."""

import shutil

import pytest

from advisory_support import advisory, write_advisories
from cratehouse import CratehouseError
from cratehouse.builder.options import BuildOptions
from message_server import Inbox
from project_support import run_audit, write_project
from support import cli, release, write_index

RELEASES = [release("weak"), release("weak", "1.1.0"), release("pulled", yanked=True)]
WEAK = advisory("WEAK", "weak", [">= 1.1.0"])
OTHERS = [advisory(f"OTHER-{number}", "other") for number in range(5)]


@pytest.fixture
def news(warehouse, tmp_path, monkeypatch):
    """Watches three findings. Gives a function that builds again, and returns the new events and messages."""

    def build(*sources, **options):
        seen = warehouse.value("SELECT count(*) FROM project_events")
        warehouse.build(*sources, **options)
        query = "SELECT concat_ws(' ', event, project, coalesce(advisory, kind)) FROM project_events OFFSET ?"
        return sorted(warehouse.column(query, [seen])), [(each["type"], each["title"]) for each in inbox.take()]

    write_project(tmp_path / "code" / "api", "weak 1.0.0", "pulled 1.0.0")
    write_project(tmp_path / "code" / "web", "weak 1.0.0")
    warehouse.load(*RELEASES, advisories=write_advisories(tmp_path / "db", WEAK, *OTHERS), projects=[tmp_path / "code"])
    with Inbox() as inbox:
        monkeypatch.setenv("CRATEHOUSE_NOTIFY", inbox.url)
        yield build


def test_naming_a_source_keeps_the_projects_and_the_advisories(news, warehouse, tmp_path):
    assert news(write_index(tmp_path / "mirror", RELEASES)) == ([], [])
    assert warehouse.value("SELECT count(*) FROM project_findings") == 3
    # A warehouse without the crate cannot say whether it is still yanked.
    assert news(write_index(tmp_path / "part", RELEASES[:2]))[0] == [
        "opened api unknown_release",
        "unwatched api yanked",
    ]


def test_a_project_that_is_no_longer_given_is_unwatched(news, tmp_path):
    assert news(projects=[tmp_path / "code" / "api"]) == (
        ["unwatched web WEAK"],
        [("warning", "Cratehouse: findings: 1 unwatched")],
    )
    assert news(projects=[tmp_path / "code"])[0] == ["opened web WEAK"]
    shutil.rmtree(tmp_path / "code" / "web")
    (tmp_path / "code" / "web").mkdir()
    assert news()[0] == ["unwatched web WEAK"]
    namesake = write_project(tmp_path / "elsewhere" / "api", "weak 1.1.0")
    assert news(projects=[namesake])[0] == ["unwatched api WEAK", "unwatched api yanked"]


def test_a_lockfile_that_was_cut_short_closes_nothing(news, tmp_path):
    lockfile = tmp_path / "code" / "web" / "Cargo.lock"
    lockfile.write_text(lockfile.read_text().rpartition("[[package]]")[0])
    assert "closed web WEAK" not in news()[0]


def test_an_advisory_that_is_gone_is_unwatched_and_one_that_is_withdrawn_closes(news, tmp_path):
    write_advisories(tmp_path / "db", *OTHERS)
    write_project(tmp_path / "code" / "web", "weak 1.1.0")
    assert news()[0] == ["closed web WEAK", "unwatched api WEAK"]
    write_advisories(tmp_path / "db", WEAK, *OTHERS)
    assert news()[0] == ["opened api WEAK"]
    write_advisories(tmp_path / "db", advisory("WEAK", "weak", withdrawn="2024-06-01"), *OTHERS)
    assert news() == (["closed api WEAK"], [("success", "Cratehouse: findings: 1 closed")])


def test_forgetting_an_option(news, warehouse):
    assert news(forget=["advisories"])[0] == ["unwatched api WEAK", "unwatched web WEAK"]
    assert "Not checked for advisories" in str(warehouse.summary)
    done = cli("build", "--direct", "--data", warehouse.data, "--forget", "projects")
    assert "No longer watched, and not fixed: 1" in done.stdout
    assert "Dropped from the remembered settings: --projects" in done.stdout
    wrong = cli("build", "--direct", "--data", warehouse.data, "--forget", "strict")
    assert (wrong.returncode, "--forget strict" in wrong.stderr) == (2, True)


def test_advisories_that_lost_most_of_their_files_are_not_taken(news, warehouse, tmp_path):
    write_advisories(tmp_path / "db", OTHERS[0])
    with pytest.raises(CratehouseError, match=r"5 of the warehouse's 6 advisories are gone.*--allow-shrink"):
        news()
    assert run_audit(warehouse, tmp_path / "code" / "web").exit_code == 1
    assert news(allow_shrink=True)[0] == ["unwatched api WEAK", "unwatched web WEAK"]


def test_what_describes_a_source_goes_with_it(tmp_path):
    def settings(*sources, **options):
        return BuildOptions(list(sources), tmp_path, **options).settings(remembered)

    sparse = "sparse+https://registry.example/"
    remembered = {"sources": ["crates.io", sparse, "/copy"], "crates": ["a"], "registries": [f"{sparse}=/copy"]}
    assert settings("/index") == {"sources": ["/index"], "advisories": ["crates.io"]}
    assert settings("/index", forget=["advisories"]) == {"sources": ["/index"]}
    assert settings(*remembered["sources"]) == remembered
