import json
import tracemalloc

import pytest

from advisory_support import advisory, write_advisories
from project_support import OFFICIAL, SUM, audit_json, findings, package, project, run_audit
from support import ROOT, Warehouse, dep, in_process, release, write_files, write_index

pytestmark = pytest.mark.slow

CASES = ROOT / "tests" / "fixtures" / "cases"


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
        *(release(name) for name in ("weak", "stale", "murky")),
        release("middle", "1.0.0", dep("weak")),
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
        result = run_audit(registry, tmp_path / "Cargo.lock", "--format", format)
        assert result.exit_code == code, result.output
        if code == 2:
            assert not result.stdout
            return result.stderr
        return json.loads(result.stdout) if format == "json" else result.stdout

    return run


def named(findings):
    return [f"{each['crate']} {each['version']}" for each in findings]


def only_keys_of(model, value):
    if isinstance(model, dict):
        return {key: only_keys_of(model[key], value[key]) for key in model}
    return [only_keys_of(model[0], each) for each in value] if isinstance(model, list) and model else value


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
    released = {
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
    report = audit(SPELLINGS[spelling], code=1)
    assert only_keys_of(released, report) == released
    assert SPELLINGS[spelling].splitlines()[report["vulnerabilities"][0]["line"] - 1] == 'name = "weak"'


def test_the_text_report(audit):
    text = audit(MODERN, code=1, format="table")
    assert text.startswith(
        "Vulnerabilities\n"
        "  weak 1.0.0  WEAK  Red \\x1b[31m\n"
        "    severity  not scored\n"
        "    cve       CVE-1\n"
        "    patched   >= 1.1.0\n"
        "    url       https://example.invalid\n"
        "    scope     normal\n"
        "    path      mine 0.1.0 -> middle 1.0.0 -> weak 1.0.0\n"
        "    fix       update (not certain): cargo update -p weak@1.0.0 --precise 1.2.0\n"
    )
    assert text.endswith("Yanked: 0. Deleted: 0. Checksum mismatches: 1. Ignored: 0. Not checked: 0.\n")


def test_of_the_findings_that_are_no_vulnerability_only_tampering_fails(audit):
    pieces = [package("weak", "1.1.0"), package("stale"), package("gone"), package("back")]
    report = audit(project("weak", "stale", "gone", "back"), *pieces, code=1)
    assert [named(report[key]) for key in ("vulnerabilities", "warnings", "yanked", "deleted", "not_checked")] == [
        [],
        ["stale 1.0.0"],
        ["weak 1.1.0"],
        ["gone 1.0.0"],
        ["mine 0.1.0"],
    ]
    assert "STALE (unmaintained)" in audit(*pieces[:2], code=0, format="table")
    audit(package("gone"), code=1)
    audit(package("back", checksum="f" * 64), code=1)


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
    report = audit(package("weak", source=source, checksum="1" * 64), code=0)
    assert reasons(report) == {"weak": reason}
    assert "secret" not in str(report)


def test_a_check_that_could_not_be_made_is_listed(audit):
    assert reasons(audit(package("murky"), package("middle", checksum=None), code=1)) == {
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
    assert found["path"] == ["helper 0.1.0", "middle 1.0.0", "weak 1.0.0"]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "lists no package"),
        ("<<<<<<< HEAD\n" + MODERN, "line 1"),
        ('[package]\nname = "mine"\nversion = "0.1.0"\n', "Expected `array`"),
        ("version = 5\n" + MODERN, "lockfile version 5"),
        (MODERN.replace('version = "1.0.0"', "version = 1.0"), "Expected `str`"),
        (package("weak", "1.0"), "the version `1.0`"),
        ("[dependencies]\nweak = '1'\n", "lists no package"),
        (package("weak") * 2, "twice"),
    ],
)
def test_a_broken_lockfile_exits_2(audit, text, message):
    assert message in audit(text, code=2)


def test_what_cannot_be_checked_exits_2(registry, sample, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "Cargo.lock").write_text(MODERN)
    for arguments, message in [
        (["--data", sample.data], "no advisories"),
        (["--data", tmp_path], "no warehouse"),
        (["--data", registry.data, "absent.lock"], "Cannot read absent.lock"),
    ]:
        done = in_process("audit", *arguments)
        assert (done.returncode, done.stdout) == (2, "")
        assert message in done.stderr


def test_a_clean_project_gets_one_line(audit):
    [line] = audit(project("weak"), package("weak", "1.3.0"), code=0, format="table").splitlines()
    assert ": no findings. Packages: 2." in line


def test_a_reference_may_leave_out_the_master_branch(registry):
    report = audit_json(registry, CASES / "old-lockfile" / "Cargo.lock")
    assert reasons(report) == {"app": "a path or workspace package", "tool": "from git"}


@pytest.mark.parametrize(
    ("listed", "referred"),
    [
        ("git+https://git.example/tool?branch=master#abc", "git+https://git.example/tool"),
        ("git+https://git.example/tool#abc", "git+https://git.example/tool?branch=master"),
        ("git+https://github.com/Me/Tool.git#abc", "git+https://github.com/me/tool/"),
    ],
)
def test_a_git_source_is_compared_as_cargo_compares_it(audit, listed, referred):
    report = audit(
        project(f"tool 1.0.0 ({referred})"), package("tool", "1.0.0", "weak", source=listed), package("weak"), code=1
    )
    assert report["vulnerabilities"][0]["path"] == ["mine 0.1.0", "tool 1.0.0", "weak 1.0.0"]


def test_what_a_bad_merge_leaves_is_read_as_cargo_reads_it(audit):
    report = audit(project("weak", "lost 2.0.0"), package("weak"), package("weak", "1.2.0"), code=1)
    assert named(report["vulnerabilities"]) == ["weak 1.0.0"]
    assert reasons(report)["lost"] == "mine 0.1.0 needs it, but the lockfile does not list it"


def test_a_name_that_sql_cannot_spell_hides_no_other_finding(audit):
    report = audit(project("weak", "a\0'b"), package("weak"), package("a\0'b"), code=1)
    assert named(report["vulnerabilities"]) == ["weak 1.0.0"]


@pytest.mark.parametrize("text", ["", "version = 4\n", "version = 4\npackage = []\n", "version = 3\n[metadata]\n"])
def test_a_lockfile_without_any_package_is_an_error(audit, text):
    assert "Cargo.lock is not a valid Cargo.lock: it lists no package" in audit(text, code=2)


def test_toml_1_1_is_read(audit):
    inline = f'package = [{{\n name = "weak",\n version = "1.0.0",\n source = "{OFFICIAL}",\n}}]\n'
    assert named(audit(inline, code=1)["vulnerabilities"]) == ["weak 1.0.0"]


def test_a_proxied_package_is_known_by_its_checksum(warehouse):
    warehouse.build(CASES / "two-registries" / "public", advisories=CASES / "two-registries" / "advisories")
    result = run_audit(warehouse, CASES / "proxy-lockfile" / "Cargo.lock", "--format", "json")
    assert result.exit_code == 1
    assert [each["advisory"] for each in json.loads(result.stdout)["vulnerabilities"]] == ["RUSTSEC-2099-0001"]


@pytest.mark.parametrize("order", [("private", "public"), ("public", "private")])
def test_a_package_is_checked_against_its_own_registry(warehouse, tmp_path, order):
    url = "sparse+https://registry.example/index/"
    sources = {
        "private": write_index(tmp_path / "private", [release("ledger", cksum="1" * 64, yanked=True)]),
        "public": write_index(tmp_path / "public", [release("ledger"), release("ledger", "1.9.0")]),
    }
    advisories = write_advisories(tmp_path / "db", advisory("FLAW", "ledger", [">= 1.9.0"]))
    warehouse.build(*map(sources.get, order), advisories=advisories, registries=[f"{url}={sources['private']}"])

    def found(**fields):
        write_files(tmp_path, {"Cargo.lock": project("ledger") + package("ledger", **fields)})
        return [
            (each["kind"], each["fix"]["kind"]) for each in findings(audit_json(warehouse, tmp_path / "Cargo.lock"))
        ]

    assert found(source=url, checksum="1" * 64) == [("yanked", "none")]
    assert found(source=url, checksum="2" * 64) == [("yanked", "none"), ("checksum_mismatch", "none")]
    assert found() == found(source="sparse+https://proxy.example/") == [("vulnerability", "update")]
    assert found(source="sparse+https://proxy.example/", checksum="2" * 64) == []


def test_memory_grows_with_the_length_of_a_chain_and_not_with_its_square(audit):
    def path_through(length):
        chain = (package(f"link{place}", "1.0.0", f"link{place + 1}") for place in range(length))
        pieces = [project("link0"), *chain, package(f"link{length}", "1.0.0", "weak"), package("weak")]
        return audit(*pieces, code=1)["vulnerabilities"][0]["path"]

    def peak(length):
        tracemalloc.start()
        try:
            assert len(path_through(length)) == length + 3
            return tracemalloc.get_traced_memory()[1]
        finally:
            tracemalloc.stop()

    # This may compile the solver, which takes many minutes while memory is traced.
    path_through(4000)
    assert peak(2000) < 5 * peak(500)
