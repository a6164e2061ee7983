"""What a project's files for cargo-audit and cargo-deny deny, and how long their ignores hold."""

import json
from datetime import UTC, datetime, timedelta

import pytest

from advisory_support import advisory, write_advisories
from project_support import audit_json, built_case, findings, manifest, package, project, run_audit, write_project
from support import Warehouse, dep, in_process, release, write_files

pytestmark = pytest.mark.slow

WEAK, TODAY = "RUSTSEC-2099-0001", datetime.now(UTC).date()
AUDIT, DENY = ".cargo/audit.toml", "deny.toml"
DIRECT = ["dead", "pulled", "noted", "middle"]


@pytest.fixture(scope="module")
def registry(tmp_path_factory):
    folder = tmp_path_factory.mktemp("settings")
    advisories = write_advisories(
        folder / "db",
        advisory(WEAK, "weak", date=str(TODAY - timedelta(days=90))),
        advisory("RUSTSEC-2099-0002", "dead", informational="unmaintained"),
        advisory("RUSTSEC-2099-0003", "deep", informational="unmaintained"),
        advisory("RUSTSEC-2099-0004", "deep", informational="unsound"),
        advisory("RUSTSEC-2099-0005", "noted", informational="notice"),
    )
    releases = [*map(release, ("weak", "dead", "deep", "noted")), release("middle", "1.0.0", dep("deep"))]
    return Warehouse(folder / "data").load(
        *releases, release("pulled", yanked=True), release("user", "1.0.0", dep("weak")), advisories=advisories
    )


@pytest.fixture
def warned(tmp_path):
    """A project with each kind of warning, and one package that the warehouse lacks."""
    names = [*DIRECT, "unknown"]
    packages = (package(name, "1.0.0", *["deep"] * (name == "middle")) for name in [*names, "deep"])
    body = "[dependencies]\n" + "".join(f'{name} = "1"\n' for name in names)
    return write_files(tmp_path, {"Cargo.toml": manifest(body), "Cargo.lock": project(*names) + "".join(packages)})


def test_the_case_fails_as_with_cargo_audit(tmp_path):
    warehouse, app = built_case("deny-setting-dropped", tmp_path), tmp_path / "project"
    result = run_audit(warehouse, app)
    assert (result.exit_code, "denied by .cargo/audit.toml" in result.stdout) == (1, True)
    [run] = json.loads(run_audit(warehouse, app, "--format", "sarif").stdout)["runs"]
    assert [each["level"] for each in run["results"] if each["ruleId"] == WEAK] == ["error"]
    assert in_process("fix", app, "--data", warehouse.data).returncode == 1


@pytest.mark.parametrize(
    ("files", "denied"),
    [
        ({DENY: "[advisories]", AUDIT: ""}, ""),
        ({AUDIT: 'output.deny = ["warnings"]'}, "dead unmaintained, deep unmaintained, deep unsound, pulled yanked"),
        ({AUDIT: 'output.deny = ["unsound", "yanked"]'}, "deep unsound, pulled yanked"),
        ({AUDIT: 'output.deny = ["yanked"]\nyanked.enabled = false'}, ""),
        ({AUDIT: "yanked.enabled = false", DENY: 'advisories.yanked = "deny"'}, "pulled yanked"),
        ({DENY: '[advisories]\nyanked = "deny"\ndisable-yank-checking = true'}, ""),
        ({DENY: '[advisories]\nyanked = "warn"\nunmaintained = "none"\nunsound = "workspace"'}, ""),
        ({DENY: 'advisories.unmaintained = "all"'}, "dead unmaintained, deep unmaintained"),
        ({DENY: 'advisories.unmaintained = "workspace"'}, "dead unmaintained"),
        ({".config/deny.toml": 'advisories.unmaintained = "transitive"'}, "deep unmaintained"),
        (
            {DENY: '[advisories]\nnotice = "deny"\nunsound = "deny"\nunmaintained = "warn"'},
            "deep unsound, noted notice",
        ),
        # An ignore in either file holds against a denial in the other.
        ({AUDIT: 'output.deny = ["yanked"]', DENY: 'advisories.ignore = ["pulled@1.0.0"]'}, ""),
        ({AUDIT: 'advisories.ignore = ["RUSTSEC-2099-0004"]', DENY: 'advisories.unsound = "all"'}, ""),
    ],
)
def test_only_what_a_file_itself_denies_fails(registry, warned, files, denied):
    result = run_audit(registry, write_files(warned, files), "--format", "json")
    named = sorted(
        f"{each['crate']} {each['kind']}" for each in findings(json.loads(result.stdout)) if each["denied_by"]
    )
    assert (", ".join(named), result.exit_code) == (denied, bool(denied))


@pytest.mark.parametrize(("level", "code"), [("warn", 0), ("deny", 1)])
def test_an_unused_ignore_may_be_denied(registry, warned, level, code):
    write_files(warned, {DENY: f'[advisories]\nignore = ["{WEAK}"]\nunused-ignored-advisory = "{level}"'})
    assert run_audit(registry, warned).exit_code == code


@pytest.mark.parametrize(
    ("entry", "default", "note"),
    [
        (f'expiry = "{TODAY + timedelta(days=1)}"', None, None),
        ('expiry = "2020-01-31"', None, "expired after 2020-01-31"),
        ("expiry = 2020-01-31", None, "expired after 2020-01-31"),
        ('expiry = "P91D"', "2020-01-31", None),
        ('expiry = "P3M"', None, None),
        ('expiry = "P99999Y"', None, None),
        ('reason = "Later."', "P12W", f"expired after {TODAY - timedelta(days=6)}"),
        ('reason = "Later."', "2020-01-31", "expired after 2020-01-31"),
        ('allow = ["user@1.0.0", { crate = "mine" }]', None, None),
        ('allow = ["user"]', None, "does not allow mine 0.1.0 to depend on weak"),
        ('allow = ["mine", "user:>1"]', None, "does not allow user 1.0.0 to depend on weak"),
    ],
)
def test_an_ignore_holds_until_it_expires_and_for_the_dependents_that_it_allows(
    registry, tmp_path, entry, default, note
):
    settings = f'[advisories]\nignore = [{{ id = "{WEAK}", {entry} }}]\n' + f'ignore-expiry = "{default}"' * bool(
        default
    )
    lockfile = project("user", "weak") + package("user", "1.0.0", "weak") + package("weak")
    report = audit_json(registry, write_files(tmp_path, {DENY: settings, "Cargo.lock": lockfile}))
    assert (len(report["vulnerabilities"]), report["unused_ignores"]) == (bool(note), [])
    assert report["notes"] == [f"The ignore of {WEAK} by deny.toml {note}."] * bool(note)


def test_a_build_sees_an_ignore_expire_though_no_input_changes(warehouse, tmp_path, time_machine):
    settings = f'[advisories]\nignore = ["{WEAK}"]\nignore-expiry = "2031-01-31"'
    app = write_files(write_project(tmp_path / "app", "weak 1.0.0"), {DENY: settings})
    db, ignored = write_advisories(tmp_path / "db", advisory(WEAK, "weak")), []
    for time in ("2031-01-30T12:00Z", "2031-01-31T23:50Z", "2031-02-01T00:10Z"):
        time_machine.move_to(datetime.fromisoformat(time))
        ignored += warehouse.load(release("weak"), advisories=db, projects=[app]).column(
            "SELECT ignored FROM project_findings"
        )
    assert ignored == [True, True, False]


@pytest.mark.parametrize(
    ("file", "text", "cause"),
    [
        (DENY, 'advisories.yankd = "deny"', "`yankd` is not a setting, though `yanked` is"),
        (DENY, 'advisories.ignore_expiry = "P1D"', "though `ignore-expiry` is"),
        (DENY, 'advisories.yanked = "Deny"', "Invalid enum value 'Deny' - at `$.advisories.yanked`"),
        (DENY, 'advisories.ignore-expiry = "90 days"', "`90 days` is no expiry"),
        (DENY, 'advisories.ignore-expiry = "P"', "`P` is no expiry"),
        (DENY, 'advisories.ignore = [{ crate = "a", expiry = "P1D" }]', "an entry of `ignore` that has an `id`"),
        (
            DENY,
            f'advisories.ignore = [{{ id = "{WEAK}", allow = ["a:one"] }}]',
            "`one`, which is no version requirement",
        ),
        (AUDIT, 'output.deny = ["warning"]', "Invalid enum value 'warning'"),
        (AUDIT, 'ouput.deny = ["warnings"]', "though `output` is"),
    ],
)
def test_a_setting_that_cannot_be_understood_is_an_error(registry, warned, file, text, cause):
    result = run_audit(registry, write_files(warned, {file: text}))
    assert (result.exit_code, file in result.stderr, cause in result.stderr) == (2, True, True), result.stderr
