"""What was not checked never reads as clean, in any format or in the exit code."""

import json
import shutil
from datetime import UTC, datetime, timedelta

import pytest

from advisory_support import advisory, affected, osv, write_advisories
from cratehouse import CratehouseError
from project_support import OFFICIAL, audit_json, built_case, findings, manifest, package, project, write_project
from stored_folder import unpack
from support import git, in_process, release, write_files

pytestmark = pytest.mark.slow

FLAW = "RUSTSEC-2099-0001"
OUTPUTS = [("audit", each) for each in ("table", "json", "sarif")] + [
    ("fix", each) for each in ("table", "json", "markdown")
]


def run(warehouse, *arguments):
    return in_process(*arguments, "--data", warehouse.data)


def in_every_output(warehouse, folder, words, *options):
    """The exit codes, after checking that each result has these words."""
    codes = set()
    for command, format in OUTPUTS:
        done = run(warehouse, command, folder, "--format", format, *options)
        assert words in done.stdout.replace("\\", ""), (command, format, done.stdout, done.stderr)
        codes.add(done.returncode)
    return codes


def kinds(warehouse, *arguments):
    return [(each["crate"], each["kind"], each["advisory"]) for each in findings(audit_json(warehouse, *arguments))]


def damage(file):
    file.write_text(file.read_text().replace("[versions]", "[versions"))


def test_an_advisory_that_becomes_unreadable_keeps_its_last_good_copy(tmp_path):
    warehouse = built_case("audit-blind-is-green", tmp_path, projects=[tmp_path / "project"])
    file = tmp_path / f"advisories/crates/alpha/{FLAW}.md"
    sound = file.read_text()
    # The copy outlasts a change to another file, a file with nothing in it, and a move of the database.
    damage(file)
    warehouse.build()
    write_files(tmp_path / "advisories", dict([advisory("OTHER", "other")]))
    file.write_text("")
    warehouse.build()
    warehouse.build(advisories=shutil.copytree(tmp_path / "advisories", tmp_path / "moved"))
    assert kinds(warehouse, tmp_path / "project") == [("alpha", "vulnerability", FLAW)]
    assert in_every_output(warehouse, tmp_path / "project", "so the last good copy was used") == {0, 1}
    assert warehouse.column("SELECT event FROM project_events") == ["opened"]
    assert warehouse.column("SELECT version FROM affected_versions WHERE crate = 'alpha'") == ["1.0.0"]
    file.write_text(sound.replace(">= 1.0.1", ">= 1.0.0"))
    warehouse.build(advisories=tmp_path / "advisories")
    assert audit_json(warehouse, tmp_path / "project")["not_checked"][0]["crate"] == "app"
    assert warehouse.column("SELECT event FROM project_events") == ["opened", "closed"]


def test_one_crate_of_a_record_keeps_its_last_good_copy(warehouse, tmp_path):
    def build(end_of_a, end_of_b, **fields):
        entries = affected("a", "introduced 0", f"fixed {end_of_a}"), affected("b", "introduced 0", f"fixed {end_of_b}")
        db = write_files(tmp_path / "db", dict([osv("GHSA-1", *entries, **fields)]))
        warehouse.load(release("a"), release("b"), advisories=db)
        return warehouse.rows("SELECT crate, patched FROM advisories")

    build("2.0.0", "2.0.0")
    assert build("3.0.0", "soon", modified="2025-01-01T00:00:00Z") == [("a", [">= 3.0.0"]), ("b", [">= 2.0.0"])]


@pytest.mark.parametrize("is_osv", [False, True])
def test_an_advisory_that_was_never_readable_fails_like_a_vulnerability(warehouse, tmp_path, is_osv):
    name, text = osv(FLAW, affected("Al_pha", "introduced 0")) if is_osv else advisory(FLAW, "al-pha")
    db = write_advisories(tmp_path / "db", advisory("OTHER", "other"), (name, text[:-30]))
    app = write_project(tmp_path / "app", "al-pha 1.0.0")
    warehouse.load(release("al-pha"), advisories=db, projects=[app])
    assert kinds(warehouse, app) == [("al-pha", "unreadable_advisory", FLAW)]
    assert warehouse.rows("SELECT kind, advisory FROM project_findings") == [("unreadable_advisory", FLAW)]
    assert in_every_output(warehouse, app, "could not be read") == {1}
    assert run(warehouse, "audit", app, "--severity", "critical").returncode == 1
    assert run(warehouse, "audit", app, "--ignore", FLAW).returncode == 0


def test_an_unreadable_file_that_names_no_crate_is_named(warehouse, tmp_path):
    db = write_advisories(tmp_path / "db", advisory("OTHER", "other"), ("GHSA-1.json", ""))
    warehouse.load(release("a"), advisories=db)
    assert in_every_output(warehouse, write_project(tmp_path / "app", "a 1.0.0"), "checked against GHSA-1.json") == {0}


def test_a_release_that_the_warehouse_lacks_is_a_warning(tmp_path):
    warehouse, newer = built_case("audit-blind-is-green", tmp_path), tmp_path / "newer"
    assert kinds(warehouse, newer) == [("beta", "unknown_release", None), ("unknown", "unknown_release", None)]
    assert in_every_output(warehouse, newer, "unknown_release") == {0}
    denied = ("warnings", "unknown_release", "yanked")
    assert [run(warehouse, "audit", newer, "--deny", each).returncode for each in denied] == [1, 1, 0]


def test_what_no_check_covers_is_in_every_output(tmp_path):
    warehouse = built_case("source-swap", tmp_path)
    assert in_every_output(warehouse, tmp_path / "project", "from git") == {0}
    write_files(write_project(tmp_path / "broken"), {"Cargo.toml": "[package"})
    assert in_every_output(warehouse, tmp_path / "broken", "Cargo.toml is not a valid manifest") == {0}


def test_a_lockfile_that_was_cut_short_is_a_warning_even_without_its_manifests(tmp_path):
    warehouse = built_case("source-swap", tmp_path)
    cut = write_files(tmp_path / "cut", {"Cargo.lock": project("leaf")})
    assert kinds(warehouse, cut) == [("mine", "stale_lockfile", None)]
    assert in_every_output(warehouse, cut, "the lockfile does not list it") == {0}
    assert run(warehouse, "audit", cut, "--deny", "warnings").returncode == 1


@pytest.fixture
def clean(tmp_path):
    return built_case("stale-warehouse-clean-audit", tmp_path)


def test_the_age_is_stated_after_a_day_and_is_an_error_past_max_age(clean, tmp_path, time_machine):
    app, built = tmp_path / "project", datetime.now(UTC)
    assert len(run(clean, "audit", app).stdout.splitlines()) == 1
    time_machine.move_to(built + timedelta(days=29, hours=1))
    assert in_every_output(clean, app, "(29 days ago)") == {0}
    assert in_every_output(clean, app, "(29 days ago)", "--max-age", "4w") == {2}
    time_machine.move_to(built + timedelta(days=400, hours=1))
    assert in_every_output(clean, app, "(400 days ago)") == {2}
    assert in_every_output(clean, app, "(400 days ago)", "--max-age", "500d") == {0}
    [run_of_sarif] = json.loads(run(clean, "audit", app, "--format", "sarif").stdout)["runs"]
    assert not run_of_sarif["invocations"][0]["executionSuccessful"]
    old = write_project(tmp_path / "old", "alpha 1.0.0")
    before = (old / "Cargo.lock").read_text()
    assert (run(clean, "fix", old, "--write").returncode, (old / "Cargo.lock").read_text()) == (2, before)

    assert not clean.build().summary.published
    assert len(run(clean, "audit", app).stdout.splitlines()) == 1
    # Without the record of builds, only the snapshot's own age is known.
    shutil.rmtree(clean.data / "state")
    assert run(clean, "audit", app).returncode == 2


def test_the_teams_page_states_the_age_too(clean, tmp_path, time_machine):
    clean.build(projects=[tmp_path / "project"])
    time_machine.move_to(datetime.now(UTC) + timedelta(days=3, hours=1))
    run(clean, "report", "--projects", "-o", tmp_path / "page.html")
    assert "(3 days ago)" in (tmp_path / "page.html").read_text()


def test_a_failed_build_is_stated_and_does_not_count_as_a_read(clean, tmp_path, time_machine):
    app, built = tmp_path / "project", datetime.now(UTC)
    (tmp_path / "index").rename(tmp_path / "gone")
    for days, code in ((0, 0), (31, 2)):
        time_machine.move_to(built + timedelta(days=days, minutes=1))
        with pytest.raises(CratehouseError, match="does not exist"):
            clean.build()
        assert in_every_output(clean, app, "The last build failed") == {code}
        assert in_every_output(clean, app, f"last read on {built:%Y-%m-%d}") == {code}


def test_a_read_counts_whatever_else_failed(clean, tmp_path, time_machine):
    app, built = tmp_path / "project", datetime.now(UTC)
    models = write_files(tmp_path / "models", {"wrong.sql": "FROM nowhere"})
    for days in (0, 40):
        time_machine.move_to(built + timedelta(days=days, minutes=1))
        with pytest.raises(CratehouseError, match="nowhere"):
            clean.build(models=models)
    done = run(clean, "audit", app, "--max-age", "1h")
    assert (done.returncode, len(done.stdout.splitlines())) == (0, 1)


def test_advisories_that_cannot_be_read_age_from_their_last_read(clean, tmp_path, time_machine):
    app, built = tmp_path / "project", datetime.now(UTC)
    time_machine.move_to(built + timedelta(days=20))
    assert not clean.build().summary.published
    (tmp_path / "advisories").rename(tmp_path / "gone")
    for days, code in ((45, 0), (55, 2)):
        time_machine.move_to(built + timedelta(days=days, hours=1))
        with pytest.raises(CratehouseError, match="--advisories could not be refreshed"):
            clean.build()
        assert in_every_output(clean, app, f"({days - 20} days ago)") == {code}


def test_a_database_that_was_never_read_meets_no_max_age(clean, tmp_path):
    with pytest.raises(CratehouseError, match=r"--advisories .*mistyped has never been read"):
        clean.build(advisories=[tmp_path / "advisories", tmp_path / "mistyped"])
    assert in_every_output(clean, tmp_path / "project", "has never been read") == {2}


@pytest.fixture
def pull_request(tmp_path):
    """Gives the audit of a change from one set of a project's files to another."""
    warehouse, repository = built_case("source-swap", tmp_path), tmp_path / "repository"

    def audit(before, after, *options):
        git(tmp_path, "init", "-b", "main", repository)
        for folder in (before, after):
            shutil.copytree(folder, repository, dirs_exist_ok=True)
            git(repository, "add", "--all")
            git(repository, "commit", "--allow-empty", "-m", "Change")
            git(repository, "checkout", "-B", "change")
        return run(warehouse, "audit", repository, "--base", "main", *options)

    return audit


@pytest.mark.parametrize("format", ["table", "json", "sarif"])
def test_a_package_from_another_source_is_a_warning_with_both_sources(pull_request, tmp_path, format):
    done = pull_request(tmp_path / "base", tmp_path / "project", "--deny", "warnings", "--format", format)
    words = ("source_changed", OFFICIAL, "git+https://git.example/someone/leaf#0123")
    assert (done.returncode, [each in done.stdout for each in words]) == (1, [True] * 3)
    assert "1.0.0 -> 1.0.0" not in done.stdout


FORK = "git+https://git.example/leaf"


@pytest.mark.parametrize(
    ("old", "new", "changed"),
    [
        (f"{FORK}#aaa", f"{FORK}.git#bbb", []),
        (OFFICIAL, "sparse+https://index.crates.io/", []),
        (f"{FORK}#aaa", f"{FORK}?branch=other#bbb", [(f"{FORK}#aaa", f"{FORK}?branch=other#bbb")]),
        (OFFICIAL, "sparse+https://me:secret@registry.example/", [(OFFICIAL, "sparse+https://registry.example/")]),
        (OFFICIAL, None, [(OFFICIAL, None)]),
    ],
)
def test_what_counts_as_another_source(pull_request, tmp_path, old, new, changed):
    before, after = (
        write_files(
            tmp_path / name, {"Cargo.lock": project("leaf") + package("leaf", version, source=source, checksum=None)}
        )
        for name, version, source in (("one", "1.0.0", old), ("two", "1.1.0", new))
    )
    done = pull_request(before, after, "--format", "json")
    warnings = json.loads(done.stdout)["warnings"]
    assert (done.returncode, [(each["base_source"], each["source"]) for each in warnings]) == (0, changed)


@pytest.mark.parametrize(
    "files",
    [
        {"Cargo.lock": "<<<<<<< HEAD"},
        {"Cargo.lock": "version = 4\n"},
        {"deny.toml": "[advisories"},
        {"Cargo.toml": manifest('[dependencies]\nabsent = "1"')},
    ],
    ids=["merge conflict", "no package", "settings", "no solution"],
)
def test_a_project_that_cannot_be_read_fails_each_build_and_the_monitor(tmp_path, files):
    warehouse = built_case("unreadable-project-is-green", tmp_path, projects=[tmp_path / "ps"])
    shutil.copytree(tmp_path / "ps/b", tmp_path / "sound")
    write_files(tmp_path / "ps/b", files)
    if "Cargo.toml" in files:
        (tmp_path / "ps/b/Cargo.lock").unlink()
    write_project(tmp_path / "ps/c", "alpha 1.0.0")
    for _ in range(2):
        done = run(warehouse, "build", "--direct")
        assert (done.returncode, "The project b" in done.stderr) == (1, True)
    assert warehouse.value("SELECT count(*) FROM project_findings WHERE project = 'c'") == 1
    for _ in range(2):
        done = run(warehouse, "status", "--max-age", "3h")
        assert (done.returncode, "The project b" in done.stderr, "The project b" in done.stdout) == (1, True, True)
        shutil.rmtree(warehouse.data / "state", ignore_errors=True)
    shutil.rmtree(tmp_path / "ps/b")
    (tmp_path / "sound").rename(tmp_path / "ps/b")
    assert [run(warehouse, *each).returncode for each in (["build", "--direct"], ["status", "--max-age", "3h"])] == [
        0,
        0,
    ]


@pytest.mark.parametrize("is_dated", [True, False])
def test_ages_come_from_the_clock_after_it_jumped_ahead(tmp_path, time_machine, is_dated):
    now, app = datetime.now(UTC), tmp_path / "project"
    time_machine.move_to(now + timedelta(days=365))
    warehouse = built_case("clock-jumps-ahead", tmp_path, projects=[app])
    time_machine.move_to(now)
    assert in_every_output(warehouse, app, "is from the future") == {2}

    def later(name):
        text = (tmp_path / "later" / name).read_text()
        return text.replace("NOW", f"{now:%Y-%m-%dT%H:%M:%SZ}") if is_dated else text.replace(', "pubtime": "NOW"', "")

    alpha = (tmp_path / "index/al/ph/alpha").read_text() + later("alpha")
    write_files(
        tmp_path,
        {
            "index/al/ph/alpha": alpha,
            "index/pa/yl/payload": later("payload"),
            "project/Cargo.lock": later("Cargo.lock"),
        },
    )
    done, monitor = run(warehouse, "build", "--direct"), run(warehouse, "status", "--max-age", "3h")
    named = f"Snapshot {warehouse.value('SELECT internal.snapshot_id()')} is from the future"
    assert (done.returncode, named in done.stderr, monitor.returncode, named in monitor.stderr) == (0, True, 1, True)
    assert warehouse.rows("SELECT crate, kind, first_seen_at::DATE FROM project_findings") == [
        ("alpha", "suspect", now.date())
    ]
    assert kinds(warehouse, app) == [("alpha", "suspect", None)]
    time_machine.move_to(now + timedelta(days=31))
    assert run(warehouse, "audit", app).returncode == 2
    assert warehouse.build().rows("FROM project_findings") == []


def test_ever_locked_says_since_when_it_knows(tmp_path):
    """That release kept no history of packages. Its first build locked rand 0.4.6, and its second did not."""
    warehouse = unpack("ab84310", tmp_path)
    begins = warehouse.value("SELECT min(valid_from) FROM project_packages_history")
    opened, closed = warehouse.column("SELECT DISTINCT observed_at FROM project_events WHERE crate = 'rand' ORDER BY 1")
    assert warehouse.rows("FROM ever_locked('rand', '=0.4.6')") == [("mine", "0.4.6", None, opened, closed, begins)]
    assert warehouse.rows("SELECT scope, valid_from, valid_to FROM ever_locked('time')") == [
        (None, opened, begins),
        ("normal", begins, None),
    ]
    done = run(warehouse, "sql", "FROM ever_locked('libc')")
    assert f"only since {begins}" in done.stderr
