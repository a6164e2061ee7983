"""`audit` as a CI job uses it: several paths, ignores, severities, `--deny`, `--target` and SARIF."""

import json
import shutil

import pytest

from advisory_support import advisory, write_advisories
from cratehouse import CratehouseError
from cratehouse.resolution import this_machine
from project_support import CRITICAL, MEDIUM, audit_json, findings, manifest, run_audit, write_project
from support import Warehouse, git, release, write_files

WEAK, MILD = "RUSTSEC-2099-0001", "RUSTSEC-2099-0002"
VERSION_4 = "CVSS:4.0/AV:N/AC:L/AT:N/PR:N/UI:N/VC:N/VI:N/VA:H/SC:N/SI:N/SA:N"


@pytest.fixture(scope="module")
def registry(tmp_path_factory):
    folder = tmp_path_factory.mktemp("options")
    path, text = advisory("NATIVE", "native")
    tool, for_unix = advisory("TOOL", "tool")
    advisories = write_advisories(
        folder / "db",
        advisory(WEAK, "weak", [">= 1.1"], cvss=CRITICAL, aliases=["CVE-2099-1"], title="A [link](x) and {0}"),
        advisory(MILD, "mild", cvss=MEDIUM, url="https://example.invalid/a b"),
        advisory("NEWER", "newer", cvss=VERSION_4),
        advisory("GARBLED", "garbled", cvss="CVSS:3.1/AV:?"),
        advisory("UNSOUND", "unsound", informational="unsound"),
        advisory("EVIL", "evil", categories=["malicious"], cvss=MEDIUM),
        (tool, for_unix.replace("[versions]", f'[affected]\nos = ["{this_machine().os}"]\n[versions]')),
        advisory("STALE", "stale", informational="unmaintained"),
        (path, text.replace("[versions]", '[affected]\nos = ["windows"]\narch = ["x86_64"]\n[versions]')),
    )
    names = ("weak", "mild", "newer", "garbled", "unsound", "stale", "native", "fine", "evil", "tool")
    releases = [*map(release, names), release("weak", "1.1.0"), release("pulled", yanked=True)]
    return Warehouse(folder / "data").load(*releases, advisories=advisories)


def uses(folder, *crates):
    return write_project(folder, *(f"{crate} 1.0.0" for crate in crates))


def test_severity_comes_from_cvss_3_and_4_and_the_worst_is_first(registry, tmp_path):
    expected = [("weak", 9.8, "critical"), ("newer", 8.7, "high"), ("garbled", None, None), ("mild", 5.3, "medium")]
    report = audit_json(registry, uses(tmp_path, "mild", "garbled", "newer", "weak"))
    assert [(each["crate"], each["score"], each["severity"]) for each in report["vulnerabilities"]] == expected
    assert set(
        registry.rows("SELECT crate, score, severity FROM advisories WHERE cvss IS NOT NULL AND crate <> 'evil'")
    ) == set(expected)


@pytest.mark.parametrize(
    ("crate", "options", "code"),
    [
        ("mild", "", 1),
        ("mild", "--severity medium", 1),
        ("mild", "--severity high", 0),
        ("mild", "--severity high --deny warnings", 0),
        ("garbled", "--severity critical", 1),
        ("unsound", "", 0),
        ("unsound", "--deny unsound", 1),
        ("unsound", "--deny unmaintained --deny yanked", 0),
        ("stale", "--deny warnings", 1),
        ("stale", "--deny warnings --ignore STALE", 0),
        ("pulled", "--deny yanked", 1),
        ("pulled", "--deny warnings", 1),
        ("weak", "--ignore cve-2099-1", 0),
        ("weak", f"--ignore {MILD}", 1),
        ("weak", f"--ignore {WEAK},{MILD}", 2),
        ("native", "", 1),
        ("native", "--target x86_64-pc-windows-msvc", 1),
        ("native", "--target aarch64-pc-windows-msvc", 0),
        ("native", "--target x86_64-unknown-linux-gnu", 0),
        ("native", "--target windows", 2),
    ],
)
def test_exit_codes(registry, tmp_path, crate, options, code):
    assert run_audit(registry, uses(tmp_path, crate), *options.split()).exit_code == code


@pytest.mark.parametrize(
    ("table", "crate", "options", "code"),
    [
        ("dev-dependencies", "evil", "--no-dev", 1),
        ("dependencies", "evil", "--severity high", 1),
        ("target.'cfg(windows)'.dependencies", "evil", "--target wasm32-unknown-unknown", 1),
        ("dependencies", "evil", "--ignore EVIL", 0),
        ("dev-dependencies", "weak", "--no-dev", 0),
        ("build-dependencies", "tool", "--target x86_64-pc-windows-msvc", 1),
        ("dependencies", "tool", "--target x86_64-pc-windows-msvc", 0),
        ("build-dependencies", "native", "--target x86_64-pc-windows-msvc", 0),
    ],
)
def test_no_option_hides_what_runs_on_the_machine_that_builds(registry, tmp_path, table, crate, options, code):
    write_files(uses(tmp_path, crate), {"Cargo.toml": manifest(f'[{table}]\n{crate} = "1"')})
    assert run_audit(registry, tmp_path, *options.split()).exit_code == code


@pytest.mark.parametrize(
    ("file", "text", "ignored"),
    [
        (".cargo/audit.toml", f'[advisories]\nignore = ["{WEAK}"]\n[output]\nquiet = true', ["weak"]),
        (".cargo/audit.toml", '\ufeff[advisories]\r\nignore = [\r\n "CVE-2099-1", # why\r\n]\r\n', ["weak"]),
        ("deny.toml", f'[advisories]\nignore = [{{ id = "{MILD}", reason = "Unused" }}, "{WEAK}"]', ["weak", "mild"]),
        ("deny.toml", '[advisories]\nignore = ["pulled@1.0.0", "weak"]', ["pulled"]),
        (".deny.toml", '[advisories]\nignore = [{ crate = "pulled:<2" }]', ["pulled"]),
        ("deny.toml", '[advisories]\nignore = ["pulled@1.0.1"]', []),
        ("deny.toml", '[licenses]\nallow = ["MIT"]', []),
    ],
)
def test_ignored_findings_are_listed_apart(registry, tmp_path, file, text, ignored):
    report = audit_json(registry, write_files(uses(tmp_path, "weak", "mild", "pulled"), {file: text}))
    assert [(each["crate"], each["ignored_by"]) for each in report["ignored"]] == [(name, file) for name in ignored]
    assert {each["crate"] for each in findings(report)} == {"weak", "mild", "pulled"} - set(ignored)


@pytest.mark.parametrize("file", [".cargo/audit.toml", "deny.toml"])
@pytest.mark.parametrize(
    "text",
    [
        "[advisories\n",
        f'[advisories]\nignore = "{WEAK}"',
        '[advisories]\nignore = [""]',
        '[advisories]\nignore = ["*"]',
        "[advisories]\nignore = [1]",
        f'[advisories]\nignore = ["{WEAK}, {MILD}"]',
        '[advisories]\nignore = [{ reason = "All" }]',
        '[advisories]\nignore = [{ crate = "pulled:one" }]',
        f'[advisories]\nignored = ["{WEAK}"]',
        f'[advisory]\nignore = ["{WEAK}"]',
        f'ignore = ["{WEAK}"]',
        b"# caf\xe9",
    ],
)
def test_a_broken_ignore_file_is_an_error(registry, tmp_path, file, text):
    result = run_audit(registry, write_files(uses(tmp_path, "weak"), {file: text}))
    assert (result.exit_code, result.stdout, file in result.stderr) == (2, "", True)


def test_several_paths_and_one_that_cannot_be_read(registry, tmp_path):
    uses(tmp_path / "team" / "api", "weak")
    uses(tmp_path / "team" / "tools" / "cli", "fine")
    paths = [tmp_path / "team", tmp_path / "team/api/Cargo.lock", uses(tmp_path / "other" / "api", "mild").parent]
    report = audit_json(registry, *paths)
    assert [each["project"] for each in report["projects"]] == ["api", "tools/cli", "other/api"]
    assert [(each["project"], each["crate"]) for each in findings(report)] == [("api", "weak"), ("other/api", "mild")]

    result = run_audit(registry, *paths, write_files(tmp_path / "broken", {"Cargo.lock": "<<<<<<<"}))
    assert (result.exit_code, "broken/Cargo.lock is not a valid" in result.stderr) == (2, True)
    assert "== other/api ==" in result.stdout
    assert "tools/cli: no findings" in result.stdout


def test_sarif_is_what_githubs_code_scanning_reads(registry, tmp_path, monkeypatch):
    def scan(*arguments):
        result = run_audit(registry, *arguments, "--format", "sarif", "--ignore", "STALE")
        assert result.exit_code == 1
        return json.loads(result.stdout)["runs"][0]

    folder = uses(tmp_path / "my app", "weak", "mild", "pulled", "stale")
    git(tmp_path, "init")
    monkeypatch.chdir(folder)
    run, lines = scan(), (folder / "Cargo.lock").read_text().splitlines()
    places = [each["locations"][0]["physicalLocation"] for each in run["results"]]
    assert {each["artifactLocation"]["uri"] for each in places} == {"my%20app/Cargo.lock"}
    assert [lines[each["region"]["startLine"] - 1] for each in places] == [
        f'name = "{name}"' for name in ("weak", "mild", "pulled")
    ]
    assert [(each["ruleId"], each["level"]) for each in run["results"]] == [
        (WEAK, "error"),
        (MILD, "error"),
        ("yanked", "warning"),
    ]
    assert r"A \[link\](x) and {{0}}" in run["results"][0]["message"]["text"]
    weak, mild, _ = rules = run["tool"]["driver"]["rules"]
    assert (weak["properties"]["security-severity"], mild["helpUri"]) == ("9.8", "https://example.invalid/a%20b")
    assert all(rule["fullDescription"]["text"] and rule["help"]["text"] for rule in rules)
    assert "Patched in >= 1.1." in weak["help"]["text"]

    # In a later commit the lines have moved, and the job runs in another folder.
    uses(folder, "fine", "weak", "mild", "pulled")
    monkeypatch.chdir(tmp_path.parent)
    before, after = (
        [each["partialFingerprints"]["primaryLocationLineHash"] for each in one["results"]]
        for one in (run, scan(folder))
    )
    assert (before, len(set(before))) == (after, 3)


def test_advisories_that_could_not_be_refreshed_are_said_to_be_old(warehouse, tmp_path):
    warehouse.load(release("fine"), advisories=write_advisories(tmp_path / "db", advisory(WEAK, "weak")))
    folder = uses(tmp_path / "app", "fine")
    assert audit_json(warehouse, folder)["stale_advisories"] is None
    shutil.rmtree(tmp_path / "db")
    with pytest.raises(CratehouseError):
        warehouse.build()
    assert "--advisories could not be refreshed" in audit_json(warehouse, folder)["stale_advisories"]
    assert "--advisories could not be refreshed" in run_audit(warehouse, folder).stdout
