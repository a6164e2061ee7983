"""`cratehouse fix`: what a plan holds, and how it is written."""

from datetime import UTC, datetime, timedelta
from functools import partial

import pytest

from advisory_support import advisory
from plan_support import fix_json, locked_project, registry_then_and_now
from project_support import audit_json, findings, locked_packages, manifest
from support import dep, in_process, needs_cargo, release, write_files

pytestmark = [needs_cargo, pytest.mark.slow]

WEAK = "RUSTSEC-2099-0001"
YESTERDAY = {"pubtime": f"{datetime.now(UTC) - timedelta(days=1):%Y-%m-%dT%H:%M:%SZ}"}
BEFORE = [
    *map(release, ("weak", "late", "dead", "spare", "urgent", "hasty", "backport", "ranges", "tall", "modern")),
    release("shared", features={"extra": []}),
    release("doomed", "1.1.0"),
    release("slow", "1.0.0", dep("late")),
]
AFTER = [
    *BEFORE,
    *(release(name, version) for name in ("weak", "spare") for version in ("1.1.0", "1.2.0")),
    release("late", "2.0.0"),
    release("doomed", "1.0.0"),
    release("urgent", "1.1.0", **YESTERDAY),
    release("slow", "1.1.0", dep("late", "^2"), **YESTERDAY),
    release("hasty", "1.1.0", dep("added")),
    release("added"),
    release("added", "1.1.0", **YESTERDAY),
    *(release("backport", version) for version in ("1.0.1", "1.1.0", "1.1.1")),
    release("ranges", "2.0.0"),
    release("tall", "1.1.0", dep("wrapper")),
    release("wrapper"),
    *(release("wrapper", f"1.{minor}.0", dep("native", f"^0.{minor}")) for minor in (1, 2, 3)),
    *(release("native", f"0.{minor}.0") for minor in (1, 2, 3)),
    release("modern", "1.1.0", *(dep(f"needs{minor}") for minor in (70, 80, 74, 85)), rust_version="1.72"),
    *(release(f"needs{minor}", rust_version=f"1.{minor}") for minor in (70, 80, 74, 85)),
    release("shared", "2.0.0"),
    release("shared", "3.0.0", features={"extra": []}),
]
ADVISORIES = [
    advisory(WEAK, "weak", [">= 1.1.0"], title="A | <b>flaw</b> @everyone"),
    *(advisory(name.upper(), name, [">= 1.1.0"]) for name in ("urgent", "hasty", "tall", "modern")),
    *(advisory(name.upper(), name, [">= 2"]) for name in ("late", "shared")),
    advisory("DEAD", "dead", informational="unmaintained"),
    advisory("DOOMED", "doomed", [], ["< 1.1.0"]),
    advisory("BACKPORT", "backport", [">= 1.0.1, < 1.1.0", ">= 1.1.1"]),
    advisory("RANGES", "ranges", [">= 3.0.1", "< 2.0.0, >= 1.0.5"], ["< 1.0.0"]),
    advisory("NATIVE", "native"),
]


@pytest.fixture(scope="module")
def registry(tmp_path_factory):
    return registry_then_and_now(tmp_path_factory.mktemp("plans"), BEFORE, AFTER, ADVISORIES)


@pytest.fixture
def uses(registry, tmp_path):
    return partial(locked_project, registry, tmp_path)


def fix(registry, *arguments):
    return in_process("fix", *arguments, "--data", registry.data)


def moves(plan):
    return [(each["crate"], each["from"], each["to"]) for each in plan["changes"]]


def files(folder):
    return {path.name: path.read_bytes() for path in folder.glob("Cargo.*")}


def test_a_plan_moves_only_what_it_must_and_changes_no_file(registry, uses):
    before = files(folder := uses('weak = "1"\nbackport = "1"\nlate = "1"\ndead = "1"'))
    [plan] = fix_json(registry, folder)
    assert moves(plan) == [("backport", "1.0.0", "1.0.1"), ("weak", "1.0.0", "1.1.0")]
    assert [[each["advisory"] for each in plan[key]] for key in ("closes", "remains")] == [
        ["BACKPORT", WEAK],
        ["LATE", "DEAD"],
    ]
    assert files(folder) == before


def test_the_exit_code_says_whether_a_failing_finding_remains(registry, uses):
    folder = uses('late = "1"\ndead = "1"')
    runs = ([folder], [folder, "--manifests"], [folder / "absent"])
    assert [fix(registry, *arguments).returncode for arguments in runs] == [1, 0, 2]


def test_a_downgrade_is_the_last_resort_and_is_named(registry, uses):
    [plan] = fix_json(registry, uses('doomed = "1"'))
    assert (moves(plan), plan["notes"]) == (
        [("doomed", "1.1.0", "1.0.0")],
        ["This is a downgrade of doomed 1.1.0 to 1.0.0."],
    )


@pytest.mark.parametrize(
    ("declared", "named", "rest"),
    [
        ("1.85", [], []),
        ("1.72", [85, 80, 74], []),
        ("1.60", [85, 80, 74], ["In all, 5 of the new packages need a newer Rust."]),
    ],
)
def test_a_fix_that_needs_a_newer_rust_names_the_newest_first(registry, uses, declared, named, rest):
    [plan] = fix_json(registry, uses('modern = "1"', declared))
    notes = [f"needs{minor} 1.0.0 needs Rust 1.{minor}, and the project declares {declared}." for minor in named]
    assert plan["notes"] == notes + rest


@pytest.mark.parametrize(
    ("crate", "options", "expected"),
    [
        ("urgent", [], [("urgent", "1.0.0", "1.1.0")]),
        ("hasty", [], [("added", None, "1.0.0"), ("hasty", "1.0.0", "1.1.0")]),
        ("hasty", ["--min-age", 0], [("added", None, "1.1.0"), ("hasty", "1.0.0", "1.1.0")]),
        ("slow", [], []),
        ("slow", ["--min-age", 0], [("late", "1.0.0", "2.0.0"), ("slow", "1.0.0", "1.1.0")]),
    ],
)
def test_the_only_young_release_that_comes_in_is_the_lowest_patched_one(registry, uses, crate, options, expected):
    [plan] = fix_json(registry, uses(f'{crate} = "1"'), *options)
    assert moves(plan) == expected
    assert [each["fix"]["kind"] for each in plan["remains"]] == ["wait"] * (not expected)


def test_one_command_takes_a_new_package_down_past_several_harmful_releases(registry, uses):
    [plan] = fix_json(registry, uses('tall = "1"'))
    assert [" ".join(each[3:]) for each in plan["commands"]] == [
        "tall@1.0.0 --precise 1.1.0",
        "wrapper@1.3.0 --precise 1.0.0",
    ]


def test_a_missing_backport_is_named_however_its_range_is_written(registry, uses):
    [found] = findings(audit_json(registry, uses('ranges = "1"')))
    assert "names ranges 1.0.5" in found["fix"]["summary"]


def test_requirements_that_share_a_package_are_raised_alike(registry, uses):
    folder = uses('shared = "1"\n[build-dependencies]\nshared = { version = "1", features = ["extra"] }')
    [plan] = fix_json(registry, folder, "--manifests")
    assert [each["to"] for each in plan["manifest_changes"]] == ["3.0.0", "3.0.0"]


@pytest.mark.parametrize(("mark", "ending"), [("", "\n"), ("", "\r\n"), ("\ufeff", "\r\n")])
def test_the_files_differ_only_by_the_plan(registry, uses, mark, ending):
    folder = uses("weak = \"1\"\n# Why we need it.\nlate = { version = '=1.0.0',   features = [] }  # Pinned.")
    for name, content in files(folder).items():
        (folder / name).write_bytes((mark + content.decode().replace("\n", ending)).encode())
    before = files(folder)
    assert fix(registry, folder, "--manifests", "--write").returncode == 0
    lockfile = before["Cargo.lock"]
    for crate, version in (("late", "2.0.0"), ("weak", "1.1.0")):
        lockfile = lockfile.replace(*(f'"{crate}"{ending}version = "{each}"'.encode() for each in ("1.0.0", version)))
    assert files(folder) == {"Cargo.toml": before["Cargo.toml"].replace(b"=1.0.0", b"=2.0.0"), "Cargo.lock": lockfile}
    registry.cargo.run(folder, "cargo", "update", "--workspace", "--locked")


def test_a_lockfile_that_we_cannot_vouch_for_is_left_to_cargo(registry, uses):
    folder = uses('weak = "1"')
    (folder / "Cargo.toml").write_text("[package")
    before, done = files(folder), fix(registry, folder / "Cargo.lock", "--write")
    assert (done.returncode, "was not written" in done.stderr, files(folder)) == (2, True, before)
    assert "cargo update -p weak@1.0.0 --precise 1.1.0" in done.stdout


def test_a_failed_write_changes_no_file(registry, uses, monkeypatch):
    before = files(folder := uses('late = "1"'))
    write_bytes = type(folder).write_bytes

    def full_disk(path, content):
        if b"[[package]]" in content:
            raise OSError(28, "No space left on device")
        return write_bytes(path, content)

    monkeypatch.setattr(type(folder), "write_bytes", full_disk)
    assert fix(registry, folder, "--manifests", "--write").returncode == 2
    assert (files(folder), len(list(folder.iterdir()))) == (before, 3)


def test_a_vendored_project_is_told_to_vendor_again(registry, uses):
    config = '[source.crates-io]\nreplace-with = "here"\n[source.here]\ndirectory = "vendor"\n'
    [plan] = fix_json(registry, write_files(uses('weak = "1"'), {".cargo/config.toml": config}))
    assert ["cargo vendor" in each for each in plan["notes"]] == [True]


def test_a_member_leads_to_the_workspaces_lockfile(registry, tmp_path, monkeypatch):
    member = {"app/Cargo.toml": manifest('[dependencies]\nweak = "1"'), "app/lib.rs": "", "app/src/deep/empty": ""}
    write_files(tmp_path, {"Cargo.toml": '[workspace]\nmembers = ["app"]\nresolver = "2"\n'} | member)
    registry.cargo_then.run(tmp_path, "cargo", "generate-lockfile")
    monkeypatch.chdir(tmp_path / "app" / "src" / "deep")
    assert fix(registry, "--write").returncode == 0
    assert ("weak", "1.1.0") in locked_packages(tmp_path)


@pytest.mark.parametrize(("fork", "is_stale"), [("", False), ('[patch.crates-io]\nspare.path = "other"', True)])
def test_an_unused_patch_that_was_removed_leaves_the_lockfile_current(registry, uses, tmp_path, fork, is_stale):
    forks = {"fork/Cargo.toml": manifest("", "spare", "8.0.0"), "other/Cargo.toml": manifest("", "spare", "9.0.0")}
    write_files(tmp_path, forks)
    uses('[patch.crates-io]\nspare.path = "fork"')
    write_files(tmp_path, {"Cargo.toml": manifest(f'[dependencies]\nspare = "1"\n{fork}')})
    refused = registry.cargo.attempt(tmp_path, "cargo", "update", "--workspace", "--locked").returncode
    assert (bool(refused), bool(findings(audit_json(registry, tmp_path / "Cargo.toml")))) == (is_stale, is_stale)


def test_markdown_links_advisories_and_keeps_their_text_as_text(registry, uses):
    text = fix(registry, uses('weak = "1"'), "--format", "markdown").stdout
    assert f"| [{WEAK}](https://rustsec.org/advisories/{WEAK}" in text
    assert "A \\| \\<b\\>flaw\\</b\\> @\u200beveryone" in text
    assert "| weak | 1.0.0 | 1.1.0 |" in text
