import json

import pytest
from typer.testing import CliRunner

from advisory_support import advisory, write_advisories
from cratehouse.cli import app
from support import Warehouse, cli, release

OFFICIAL = "registry+https://github.com/rust-lang/crates.io-index"
SUM = "0" * 64


def package(name, version="1.0.0", *dependencies, source=OFFICIAL, checksum=SUM, **fields):
    about = {"name": name, "version": version, "source": source, "checksum": source and checksum} | fields
    lines = [f"{key} = {json.dumps(value)}" for key, value in (about | {"dependencies": dependencies}).items() if value]
    return "\n".join(["[[package]]", *lines, "", ""])


def project(*dependencies):
    return package("mine", "0.1.0", *dependencies, source=None)


@pytest.fixture(scope="module")
def registry(tmp_path_factory):
    folder = tmp_path_factory.mktemp("audit")
    advisories = write_advisories(
        folder / "db",
        advisory("WEAK", "weak", [">= 1.1.0"], title="Red \x1b[31m", aliases=["CVE-1"], url="https://example.invalid"),
        advisory("EARLY", "early", [">= 1.0.0-rc"]),
        advisory("ABSENT", "absent", [">= 2"]),
        advisory("STALE", "stale", informational="unmaintained"),
        advisory("WITHDRAWN", "middle", withdrawn="2024-06-01"),
        ("crates/murky/MURKY.md", "Not an advisory."),
    )
    releases = [
        *(release(name) for name in ("weak", "middle", "stale", "murky")),
        release("weak", "1.1.0", yanked=True),
        release("weak", "1.2.0"),
        release("weak", "1.3.0"),
        release("early", "1.0.0-rc"),
    ]
    warehouse = Warehouse(folder / "data")
    warehouse.load(*releases, release("gone"), release("back"), advisories=advisories)
    warehouse.load(*releases, advisories=advisories)
    return warehouse.load(*releases, release("back"), advisories=advisories)


@pytest.fixture
def audit(registry, tmp_path):
    def run(*pieces, code, format="json"):
        (tmp_path / "Cargo.lock").write_text("".join(pieces))
        arguments = ["audit", str(tmp_path / "Cargo.lock"), "--data", str(registry.data), "--format", format]
        result = CliRunner().invoke(app, arguments)
        assert result.exit_code == code, result.output
        if code == 2:
            assert not result.stdout
            return result.stderr
        return json.loads(result.stdout) if format == "json" else result.stdout

    return run


def named(findings):
    return [f"{each['crate']} {each['version']}" for each in findings]


def reasons(report):
    return {each["crate"]: each["reason"] for each in report["not_checked"]}


MODERN = project("middle") + package("middle", "1.0.0", "weak") + package("weak", checksum="f" * 64)
FIRST = (
    project(f"middle 1.0.0 ({OFFICIAL})")
    + package("middle", "1.0.0", f"weak 1.0.0 ({OFFICIAL})", checksum=None)
    + package("weak", checksum=None)
    + f'[metadata]\n"checksum middle 1.0.0 ({OFFICIAL})" = "{SUM}"\n"checksum weak 1.0.0 ({OFFICIAL})" = "{"f" * 64}"\n'
)
SPELLINGS = {
    "1": FIRST,
    "1 with a root": FIRST.replace("[[package]]", "[root]", 1),
    "2": MODERN,
    "3": "version = 3\n" + MODERN,
    "4": "version = 4\n" + MODERN + '[[patch.unused]]\nname = "absent"\nversion = "1.0.0"\n',
    "sparse": MODERN.replace(OFFICIAL, "sparse+https://index.crates.io/"),
    "windows": "\ufeff" + MODERN.replace("\n", "\r\n"),
}


@pytest.mark.parametrize("spelling", SPELLINGS)
def test_every_lockfile_version_gives_the_same_report(audit, registry, spelling):
    weak = {"crate": "weak", "version": "1.0.0", "path": ["mine 0.1.0", "middle 1.0.0", "weak 1.0.0"]}
    found = {"advisory": "WEAK", "kind": "vulnerability", "title": "Red \x1b[31m", "aliases": ["CVE-1"], "cvss": None}
    fix = {"url": "https://example.invalid", "patched": [">= 1.1.0"], "unaffected": [], "fixed_version": "1.2.0"}
    assert audit(SPELLINGS[spelling], code=1) == {
        "snapshot": registry.summary.snapshot,
        "advisory_count": 5,
        "package_count": 3,
        "vulnerabilities": [weak | found | fix],
        "warnings": [],
        "yanked": [],
        "deleted": [],
        "checksum_mismatches": [weak | {"lockfile_checksum": "f" * 64, "index_checksum": SUM}],
        "not_checked": [{"crate": "mine", "version": "0.1.0", "source": None, "reason": "a path or workspace package"}],
    }


def test_the_text_report(audit):
    text = audit(MODERN, code=1, format="table")
    assert text.startswith(
        "Vulnerabilities\n"
        "  weak 1.0.0  WEAK  Red \\x1b[31m\n"
        "    patched   >= 1.1.0\n"
        "    upgrade   1.2.0\n"
        "    url       https://example.invalid\n"
        "    path      mine 0.1.0 -> middle 1.0.0 -> weak 1.0.0\n"
    )
    assert text.endswith("Yanked: 0. Deleted: 0. Checksum mismatches: 1. Not checked: 1.\n")


def test_findings_that_are_no_vulnerability_exit_0(audit):
    pieces = [package("weak", "1.1.0"), package("stale"), package("gone"), package("back")]
    report = audit(project("weak", "stale", "gone", "back"), *pieces, code=0)
    assert [named(report[key]) for key in ("vulnerabilities", "warnings", "yanked", "deleted", "not_checked")] == [
        [],
        ["stale 1.0.0"],
        ["weak 1.1.0"],
        ["gone 1.0.0"],
        ["mine 0.1.0"],
    ]
    assert "STALE (unmaintained)" in audit(*pieces, code=0, format="table")


def test_only_a_prerelease_is_pointed_to_a_prerelease(audit):
    report = audit(package("early", "0.9.0"), package("early", "1.0.0-beta"), code=1)
    assert [each["fixed_version"] for each in report["vulnerabilities"]] == [None, "1.0.0-rc"]


def test_an_advisory_matches_a_package_that_the_index_lacks(audit):
    report = audit(package("absent"), package("absent", "2.0.0"), package("weak", "0.9.0-rc"), code=1)
    assert named(report["vulnerabilities"]) == ["absent 1.0.0", "weak 0.9.0-rc"]
    assert named(report["not_checked"]) == ["absent 1.0.0", "absent 2.0.0", "weak 0.9.0-rc"]


@pytest.mark.parametrize(
    ("source", "reason"),
    [
        (None, "a path or workspace package"),
        ("git+https://me:secret@example.invalid/weak#abc", "from git"),
        ("sparse+https://example.invalid/", "from another registry"),
        (OFFICIAL + "-fork", "from another registry"),
    ],
)
def test_a_namesake_from_elsewhere_is_not_checked(audit, source, reason):
    report = audit(package("weak", source=source), code=0)
    assert reasons(report) == {"weak": reason}
    assert "secret" not in str(report)


def test_a_check_that_could_not_be_made_is_listed(audit):
    assert reasons(audit(package("murky"), package("middle", checksum=None), code=0)) == {
        "middle": "the lockfile has no checksum to compare",
        "murky": "its advisory crates/murky/MURKY.md could not be read",
    }


def test_the_path_tells_namesakes_apart_and_survives_cycles(audit):
    fork = "git+https://example.invalid/weak?branch=a%20b"
    report = audit(
        project("helper", f"weak 1.0.0 ({fork})", "weak 1.0.0", "weak 1.3.0"),
        package("helper", "0.1.0", "mine", "replaced", source=None),
        package("replaced", replace=f"middle 1.0.0 ({fork})"),
        package("middle", "1.0.0", f"weak 1.0.0 ({OFFICIAL})", source=f"{fork}#abc"),
        package("weak", source=f"{fork}#abc"),
        package("weak", source=None),
        package("weak"),
        package("weak", "1.3.0"),
        code=1,
    )
    [found] = report["vulnerabilities"]
    assert found["path"] == ["helper 0.1.0", "replaced 1.0.0", "middle 1.0.0", "weak 1.0.0"]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "lists no package"),
        ("<<<<<<< HEAD\n" + MODERN, "line 1"),
        ('[package]\nname = "mine"\nversion = "0.1.0"\n', "Expected `array`"),
        ("version = 5\n" + MODERN, "lockfile version 5"),
        (MODERN.replace('version = "1.0.0"', "version = 1.0"), "Expected `str`"),
        (package("weak", "1.0"), "the version `1.0`"),
        (project("weak"), "`weak`, which is not listed"),
        (project("weak") + package("weak") + package("weak", "1.2.0"), "matches several"),
        (package("weak") * 2, "twice"),
    ],
)
def test_a_broken_lockfile_exits_2(audit, text, message):
    assert message in audit(text, code=2)


def test_what_cannot_be_checked_exits_2(registry, sample, tmp_path):
    (tmp_path / "Cargo.lock").write_text(MODERN)
    for arguments, message in [
        (["--data", sample.data], "no advisories"),
        (["--data", tmp_path], "no warehouse"),
        (["--data", registry.data, "absent.lock"], "Cannot read absent.lock"),
    ]:
        done = cli("audit", *arguments, cwd=tmp_path)
        assert (done.returncode, done.stdout) == (2, "")
        assert message in done.stderr
        assert "Traceback" not in done.stderr
