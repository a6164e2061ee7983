"""Settings that steer what Cargo locks. The Cargo at hand is too old for all but the toolchain's."""

import subprocess
from datetime import UTC, datetime, timedelta

import pytest

from advisory_support import advisory, write_advisories
from plan_support import fix_json
from project_support import Cargo, audit_json, findings, locked_packages, manifest, run_audit, write_project
from support import Warehouse, dep, git, needs_cargo, release, write_files, write_index

pytestmark = pytest.mark.slow

CONFIG, NOW = ".cargo/config.toml", datetime.now(UTC)


def days_ago(days):
    return {"pubtime": f"{NOW - timedelta(days=days):%Y-%m-%dT%H:%M:%SZ}"}


RELEASES = [
    release("weak", **days_ago(400)),
    release("weak", "1.1.0", rust_version="1.88.1", **days_ago(10)),
    release("middle", "1.0.0", dep("far")),
    release("far", "1.0.0", dep("weak")),
    release("bundle", "1.0.0", dep("flawed", optional=True), features={"default": ["dep:flawed"]}),
    release("flawed"),
    *(release("tall", f"1.{minor}.0", rust_version=f"1.{minor}") for minor in range(80, 140)),
]
ADVISORIES = [advisory("WEAK", "weak", [">= 1.1"]), advisory("FLAWED", "flawed")]


@pytest.fixture(scope="module")
def registry(tmp_path_factory):
    folder = tmp_path_factory.mktemp("cargo-settings")
    return Warehouse(folder / "data").load(*RELEASES, advisories=write_advisories(folder / "db", *ADVISORIES))


def found(registry, *paths):
    return [f"{each['crate']} {each['version']}" for each in findings(audit_json(registry, *paths))]


def library(folder, files, dependency="weak", edition="2021"):
    text = manifest(f'[dependencies]\n{dependency} = "1"').replace("2021", edition)
    return write_files(folder, {"Cargo.toml": text, "lib.rs": ""} | files)


@pytest.mark.parametrize("moved", ["locks/Cargo.lock", "../locks/Cargo.lock", ".cargo/Cargo.lock"])
def test_the_lockfile_is_read_and_written_where_the_configuration_puts_it(registry, tmp_path, moved):
    app = write_project(tmp_path / "app", "weak 1.0.0")
    old = (app / "Cargo.lock").read_text()
    write_files(
        app, {moved: old, "Cargo.lock": old.replace("1.0.0", "1.1.0"), CONFIG: f'resolver.lockfile-path = "{moved}"'}
    )
    for path in (tmp_path, app, app / "Cargo.toml", app / "Cargo.lock", app / moved):
        report = audit_json(registry, path)
        assert [each["path"] for each in report["projects"]] == [str((app / moved).resolve())], path
        assert [each["crate"] for each in report["vulnerabilities"]] == ["weak"]
    assert "app/Cargo.lock (Cargo takes the workspace's lockfile)" in run_audit(registry, app).stdout
    (app / "Cargo.lock").unlink()
    [plan] = fix_json(registry, app, "--write")
    assert (plan["written_files"], (app / "Cargo.lock").exists()) == ([str((app / moved).resolve())], False)
    assert found(registry, app) == []


def test_a_commit_has_its_settings_too(warehouse, tmp_path):
    locked = write_project(tmp_path / "code" / "locked", "weak 1.0.0")
    write_files(
        locked,
        {
            CONFIG: 'resolver.lockfile-path = "locks/Cargo.lock"',
            "locks/Cargo.lock": (locked / "Cargo.lock").read_text(),
        },
    )
    (locked / "Cargo.lock").unlink()
    library(tmp_path / "code" / "pinned", {"rust-toolchain.toml": 'toolchain.channel = "1.85"'}, edition="2024")
    for command in (["init"], ["add", "--all"], ["commit", "-m", "Add"]):
        git(tmp_path / "code", *command)
    warehouse.load(
        *RELEASES, advisories=write_advisories(tmp_path / "db", *ADVISORIES), projects=[(tmp_path / "code").as_uri()]
    )
    assert warehouse.rows("SELECT project, version FROM project_findings") == [("locked", "1.0.0"), ("pinned", "1.0.0")]


GLOBAL = 'registry.global-min-publish-age = "14 days"\n'


@pytest.mark.parametrize("dependency", ["weak", "middle"])
@pytest.mark.parametrize(
    ("config", "is_hidden"),
    [
        ("", False),
        (GLOBAL, True),
        (GLOBAL.replace("14 days", "1week"), False),
        ('registries.crates-io.min-publish-age = "1 month"', True),
        (GLOBAL + 'registries.crates-io.min-publish-age = "0"', False),
        ('[registries.own]\nindex = "sparse+https://registry.example/"\nmin-publish-age = "1 month"', False),
        (GLOBAL + 'resolver.incompatible-publish-age = "allow"', False),
    ],
)
def test_a_minimum_publish_age_hides_younger_releases(registry, tmp_path, dependency, config, is_hidden):
    assert found(registry, library(tmp_path, {CONFIG: config}, dependency)) == ["weak 1.0.0"] * is_hidden


def test_a_registry_has_its_own_minimum_publish_age(warehouse, tmp_path):
    url = "sparse+https://registry.example/"
    private = write_index(
        tmp_path / "private", [release("own", **days_ago(100)), release("own", "1.1.0", **days_ago(1))]
    )
    config = GLOBAL + f'[registries.own]\nindex = "{url}"\nmin-publish-age = "0"'
    text = manifest('[dependencies]\nweak = "1"\nbridge = "1"')
    public = write_index(tmp_path / "public", [*RELEASES, release("bridge", "1.0.0", dep("own", registry=url))])
    app = write_files(tmp_path / "app", {"Cargo.toml": text, CONFIG: config})
    warehouse.build(public, private, registries=[f"{url}={private}"], projects=[app])
    assert warehouse.rows("SELECT crate, version FROM project_packages WHERE crate IN ('own', 'weak')") == [
        ("own", "1.1.0"),
        ("weak", "1.0.0"),
    ]


def test_a_hidden_release_stays_if_it_is_locked_and_is_otherwise_waited_for(registry, tmp_path):
    assert found(registry, write_files(write_project(tmp_path / "new", "weak 1.1.0"), {CONFIG: GLOBAL})) == []
    old = write_files(write_project(tmp_path / "old", "weak 1.0.0"), {CONFIG: GLOBAL})
    [fix] = (each["fix"] for each in findings(audit_json(registry, old, "--min-age", "0")))
    assert (fix["kind"], f"until {NOW + timedelta(days=4):%Y-%m-%d}" in fix["summary"]) == ("wait", True)
    assert fix_json(registry, old)[0]["commands"] == []
    only_young = write_files(tmp_path / "lib", {"Cargo.toml": manifest('[dependencies]\nweak = "1.1"'), CONFIG: GLOBAL})
    assert "every release that matches is below the minimum publish age" in run_audit(registry, only_young).stderr


def test_a_build_sees_a_release_reach_the_minimum_publish_age(warehouse, tmp_path, time_machine):
    db, app = write_advisories(tmp_path / "db", *ADVISORIES), library(tmp_path / "app", {CONFIG: GLOBAL})
    warehouse.load(*RELEASES, advisories=db, projects=[app])
    time_machine.move_to(NOW + timedelta(days=5))
    assert warehouse.build().column("SELECT event FROM project_events") == ["opened", "closed"]


@pytest.mark.parametrize(
    ("edition", "of_workspace", "of_member", "has_defaults"),
    [
        ("2024", "true", "false", False),
        ("2021", "true", "false", True),
        ("2024", "false", "true", True),
        ("2024", "true", None, True),
        ("2024", "false", None, False),
    ],
)
def test_from_edition_2024_a_member_decides_on_default_features(
    registry, tmp_path, edition, of_workspace, of_member, has_defaults
):
    root = f'[workspace]\nmembers = ["one"]\npackage.edition = "{edition}"\n'
    root += f'dependencies.bundle = {{ version = "1", default-features = {of_workspace} }}'
    member = "[dependencies.bundle]\nworkspace = true\n" + f"default-features = {of_member}" * bool(of_member)
    files = {
        "Cargo.toml": root,
        "one/Cargo.toml": manifest(member).replace('edition = "2021"', "edition.workspace = true"),
    }
    assert found(registry, write_files(tmp_path, files)) == ["flawed 1.0.0"] * has_defaults


@pytest.mark.parametrize(
    ("files", "is_too_old", "is_assumed"),
    [
        ({}, False, True),
        ({"app/rust-toolchain.toml": '[toolchain]\nchannel = "stable"'}, False, True),
        ({"app/rust-toolchain.toml": '[toolchain]\npath = "bin"', "rust-toolchain": "1.85.0"}, False, True),
        ({"app/rust-toolchain.toml": '\ufeff[toolchain]\r\nchannel = "1.85.0"\r\n'}, True, False),
        ({"rust-toolchain.toml": '[toolchain]\nchannel = "1.88.0-x86_64-unknown-linux-gnu"'}, True, False),
        ({"app/rust-toolchain": "1.88\n", "app/rust-toolchain.toml": 'toolchain.channel = "1.85"'}, False, False),
        (
            {"app/rust-toolchain": "1.85", f"app/{CONFIG}": 'resolver.incompatible-rust-versions = "allow"'},
            False,
            False,
        ),
    ],
)
def test_resolver_3_without_a_rust_version_takes_the_toolchains(registry, tmp_path, files, is_too_old, is_assumed):
    report = audit_json(registry, library(write_files(tmp_path, files) / "app", {}, edition="2024"))
    assert len(report["vulnerabilities"]) == is_too_old
    assert any("We assumed" in each for each in report["notes"]) == is_assumed


@needs_cargo
def test_cargo_locks_the_same_for_its_own_toolchain(registry, tmp_path):
    version = subprocess.run(["rustc", "--version"], capture_output=True, text=True, check=True).stdout.split()[1]
    theirs = library(tmp_path / "theirs", {}, "tall", "2024")
    Cargo(tmp_path / "home", registry.data.with_name("data-index")).run(theirs, "cargo", "generate-lockfile")
    ours = library(tmp_path / "ours", {"rust-toolchain.toml": f'toolchain.channel = "{version}"'}, "tall", "2024")
    fix_json(registry, ours, "--write")
    assert (
        locked_packages(ours)
        == locked_packages(theirs)
        == {("mine", "0.1.0"), ("tall", f"1.{version.split('.')[1]}.0")}
    )


@pytest.mark.parametrize(
    ("file", "text", "cause"),
    [
        (CONFIG, 'resolver.lockfile-path = "locks/"', "must end in Cargo.lock"),
        (CONFIG, GLOBAL.replace("14 days", "14d"), "`14d` is no publish age"),
        ("rust-toolchain.toml", "[toolchain", "is not a valid toolchain file"),
    ],
)
def test_a_setting_that_cargo_would_refuse_is_an_error(registry, tmp_path, file, text, cause):
    result = run_audit(registry, library(tmp_path, {file: text}, edition="2024"))
    assert (result.exit_code, file in result.stderr, cause in result.stderr) == (2, True, True), result.stderr
