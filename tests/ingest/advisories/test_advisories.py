import shutil
from datetime import date

import pytest

from advisory_support import advisory, write_advisories
from cratehouse.common import crates_io
from cratehouse.common.errors import CratehouseError
from cratehouse.common.locations import advisory_databases
from cratehouse.warehouse.layout import part_path
from support import Warehouse, git, release, write_index

VERSIONS = "0.0.3 0.0.4 0.3.0 0.3.1 0.4.0-rc 1.1.9 1.2.0-rc 1.2.0 1.2.3-a 1.2.3+b 1.2.4-a 1.3.0-0 1.3.0 2.0.0-a 2.0.0"
# A range, and the first and last of VERSIONS that it holds.
RANGES = {
    ">= 1.2.0": ("1.2.0", "2.0.0"),
    ">=1.2": ("1.2.0", "2.0.0"),
    ">= 1.2.0-rc": ("1.2.0-rc", "2.0.0"),
    "> 0.3": ("0.3.1", "2.0.0"),
    "> 1.2.3": ("1.2.4-a", "2.0.0"),
    "< 1.2": ("0.0.3", "1.2.0-rc"),
    "<= 1.2": ("0.0.3", "1.2.0"),
    "<= 1.2.3": ("0.0.3", "1.2.3+b"),
    "= 1.2.3": ("1.2.3+b", "1.2.3+b"),
    "=1.2": ("1.2.0", "1.2.0"),
    "^1.2": ("1.2.0", "1.3.0"),
    "1.2.3": ("1.2.3+b", "1.3.0"),
    "^0.3.0": ("0.3.0", "0.3.1"),
    "^0.0.3": ("0.0.3", "0.0.3"),
    "^0": ("0.0.3", "0.4.0-rc"),
    "~1.2": ("1.2.0", "1.2.4-a"),
    "1.2.*": ("1.2.0", "1.2.4-a"),
    "*": ("0.0.3", "2.0.0"),
    "< 2.0.0, >= 1.3.0": ("1.3.0", "2.0.0-a"),
}
FULL = """```toml
[advisory]
id = "FULL"
package = "gone"
date = 2020-11-18
withdrawn = "2021-01-02"
informational = "unsound"
url = "https://example.invalid/1"
categories = ["memory-corruption"]
keywords = ["segfault"]
aliases = ["CVE-2020-1"]
related = ["CVE-2020-2"]
cvss = "CVSS:4.0/AV:N"
license = "CC-BY-4.0"
some-new-key = true
# A comment is no title.
[affected]
os = ["linux"]
arch = ["x86"]
functions = { "gone::f" = ["< 1"] }
[versions]
patched = [">= 1"]
unaffected = ["< 0.1"]
```

# It's `bad` — très

```toml
[dependencies]
```

# Another heading
"""
GOOD = advisory("GOOD", "a", [">= 2"])
# The text of a file that is rejected, and the line and the words of the reason.
BROKEN = {
    "plain": ("# No block\n", 1, "fenced TOML"),
    "empty": ("", 1, "fenced TOML"),
    "syntax": (GOOD[1].replace('package = "a"', "package = a"), 4, "TOML is broken"),
    "nested": (GOOD[1].replace('"a"', "[" * 5000), 1, "TOML is broken"),
    "typo": (GOOD[1].replace("patched", "pached"), 1, "`patched`"),
    "type": (GOOD[1].replace('[">= 2"]', '">= 2"'), 1, "versions.patched"),
    "date": (GOOD[1].replace("05-06", "13-06"), 1, "advisory.date"),
    "range": (GOOD[1].replace(">= 2", "from 2"), 8, "`from 2` is not a range"),
    "untitled": (GOOD[1].replace("# A", "A"), 10, "title"),
    "latin1": (GOOD[1].replace("flaw", "fläw").encode("latin-1"), 12, "UTF-8"),
    "huge": (GOOD[1] + "x" * (1 << 20), 1, "longer than"),
    "twice": (GOOD[1], 1, "also the id of crates/a/GOOD.md"),
}


@pytest.fixture(scope="module")
def loaded(tmp_path_factory):
    folder = tmp_path_factory.mktemp("advisories")
    windows = advisory("WINDOWS", "gone")
    write_advisories(
        folder / "db",
        GOOD,
        *(advisory(f"RANGE-{number}", "a", [text]) for number, text in enumerate(RANGES)),
        advisory("BOTH", "a", ["^1.1", ">= 2.0.0-a"], ["< 0.3.1"]),
        advisory("ALL", "a", informational="unmaintained"),
        advisory("WITHDRAWN", "a", withdrawn="2024-06-01"),
        advisory("ELSEWHERE", "a", source="registry+https://example.invalid/index"),
        advisory("OTHER-CASE", "A"),
        ("crates/gone/FULL.md", FULL),
        (windows[0], "\ufeff" + windows[1].replace("\n", "\r\n")),
        ("rust/std/TOOLCHAIN.md", advisory("TOOLCHAIN", "a")[1]),
        ("crates/a/.DS_Store", b"\0"),
        ("README.md", "# Advisories\n"),
        *((f"crates/b/{name}.md", text) for name, (text, _, _) in BROKEN.items()),
    )
    releases = [release("a", version) for version in [*VERSIONS.split(), "01.0.0"]]
    return Warehouse(folder / "data").load(*releases, advisories=folder / "db")


def affected(warehouse, id):
    return warehouse.column(
        "SELECT version FROM affected_versions WHERE advisory = ? ORDER BY semver_key(version)", [id]
    )


@pytest.mark.parametrize(("number", "text"), list(enumerate(RANGES)))
def test_a_range_is_an_interval(loaded, number, text):
    versions = VERSIONS.split()
    first, last = map(versions.index, RANGES[text])
    assert affected(loaded, f"RANGE-{number}") == versions[:first] + versions[last + 1 :]


def test_a_version_is_affected_unless_patched_or_unaffected(loaded):
    assert affected(loaded, "BOTH") == ["0.3.1", "0.4.0-rc"]
    assert affected(loaded, "ALL") == VERSIONS.split()


@pytest.mark.parametrize("id", ["WITHDRAWN", "ELSEWHERE"])
def test_advisories_that_load_and_affect_nothing(loaded, id):
    assert loaded.value("SELECT count(*) FROM advisories WHERE advisory = ?", [id]) == 1
    assert affected(loaded, id) == []


def test_a_name_matches_in_any_case(loaded):
    assert affected(loaded, "OTHER-CASE") == VERSIONS.split()


def test_the_kind(loaded):
    kinds = dict(loaded.rows("SELECT advisory, kind FROM affected_versions"))
    assert (kinds["GOOD"], kinds["ALL"]) == ("vulnerability", "unmaintained")


def test_every_field(loaded):
    assert loaded.value("SELECT advisories FROM advisories WHERE advisory = 'FULL'") == {
        "advisory": "FULL",
        "crate": "gone",
        "kind": "unsound",
        "title": "It's `bad` — très",
        "withdrawn": True,
        "reported_on": date(2020, 11, 18),
        "withdrawn_on": date(2021, 1, 2),
        "aliases": ["CVE-2020-1"],
        "related": ["CVE-2020-2"],
        "cvss": "CVSS:4.0/AV:N",
        "patched": [">= 1"],
        "unaffected": ["< 0.1"],
        "categories": ["memory-corruption"],
        "keywords": ["segfault"],
        "affected_os": ["linux"],
        "affected_arch": ["x86"],
        "affected_functions": ["gone::f"],
        "url": "https://example.invalid/1",
        "registry": None,
        "license": "CC-BY-4.0",
        "description": "```toml\n[dependencies]\n```\n\n# Another heading",
        "score": None,
        "severity": None,
        "database": "FULL",
        "flaw": "FULL",
    }


def test_a_file_saved_on_windows(loaded):
    found = loaded.rows("SELECT title, description FROM advisories WHERE advisory = 'WINDOWS'")
    assert found == [("A flaw", "What goes wrong.")]


def test_other_files_are_passed_over(loaded):
    assert loaded.rows("FROM advisories WHERE advisory = 'TOOLCHAIN'") == []
    assert loaded.summary.row_counts["rejects"] == len(BROKEN)


@pytest.mark.parametrize("name", BROKEN)
def test_an_unreadable_advisory_is_a_reject(loaded, name):
    [(line, reason, source)] = loaded.rows(
        f"SELECT line, reason, source FROM rejects WHERE path = 'crates/b/{name}.md'"
    )
    assert (line, source) == (BROKEN[name][1], str(loaded.data.with_name("db")))
    assert BROKEN[name][2] in reason


def test_strict_refuses_an_unreadable_advisory(warehouse, tmp_path):
    folder = write_advisories(tmp_path / "db", GOOD, ("crates/b/B.md", "text"))
    with pytest.raises(CratehouseError, match=r"crates/b/B\.md line 1"):
        warehouse.load(release("a"), advisories=folder, strict=True)


@pytest.mark.parametrize("packing", ["gztar", "zip"])
def test_an_archive(warehouse, tmp_path, packing):
    write_advisories(tmp_path / "advisory-db-main", GOOD)
    archive = shutil.make_archive(tmp_path / "db", packing, tmp_path, "advisory-db-main")
    assert affected(warehouse.load(release("a"), advisories=archive), "GOOD") == ["1.0.0"]


def test_a_git_url_is_refreshed_with_the_index(warehouse, tmp_path):
    def commit(*files):
        write_advisories(remote, *files)
        git(remote, "add", "-A")
        git(remote, "commit", "-m", "Update")

    remote = tmp_path / "remote"
    git(tmp_path, "init", remote)
    commit(GOOD)
    warehouse.load(release("a"), advisories=remote.as_uri())
    commit(GOOD, ("README.md", "Not an advisory."))
    assert not warehouse.build().summary.published

    commit(advisory("NEW", "a"))
    assert warehouse.build().column("SELECT advisory FROM affected_versions") == ["NEW"]


def test_a_refresh_follows_both_inputs(warehouse, tmp_path):
    def file_of(table):
        return part_path(warehouse.data / "parquet" / "current", table).stat().st_ino

    index, folder = write_index(tmp_path / "index", [release("a")]), write_advisories(tmp_path / "db", GOOD)
    warehouse.build(index, advisories=folder)
    advisories = file_of("advisories")

    write_index(index, [release("a"), release("a", "1.1.0")])
    assert affected(warehouse.build(), "GOOD") == ["1.0.0", "1.1.0"]
    assert file_of("advisories") == advisories
    versions = file_of("versions")

    write_advisories(folder, GOOD)
    assert not warehouse.build().summary.published

    write_advisories(folder, advisory("GOOD", "a", [">= 1.1"]), ("crates/b/B.md", "text"))
    assert affected(warehouse.build(), "GOOD") == ["1.0.0"]
    assert warehouse.summary.row_counts["rejects"] == 1
    assert file_of("versions") == versions

    counts = warehouse.build(index, forget=["advisories"]).summary.row_counts
    assert [counts[table] for table in ("advisories", "affected_versions", "exposure", "rejects")] == [0, 0, 0, 0]


def test_a_database_that_cannot_be_used_fails_the_build(warehouse, tmp_path):
    index = write_index(tmp_path / "index", [release("a")])
    archive = tmp_path / "cut.tar.gz"
    shutil.make_archive(tmp_path / "cut", "gztar", write_advisories(tmp_path / "db", GOOD))
    archive.write_bytes(archive.read_bytes()[:-20])
    for location, message in [
        (tmp_path / "absent", "does not exist"),
        (index, "holds no advisory"),
        (archive, "truncated"),
        ((tmp_path / "absent").as_uri(), "Cannot fetch"),
    ]:
        with pytest.raises(CratehouseError, match=message):
            warehouse.build(index, advisories=location)
    assert not (warehouse.data / "warehouse.duckdb").exists()


def test_the_official_index_brings_the_official_advisories():
    official = [crates_io.ADVISORIES, crates_io.OSV_RECORDS]
    assert advisory_databases({"sources": ["crates.io"]}) == official
    assert advisory_databases({"sources": ["crates.io"], "advisories": ["mine"]}) == ["mine"]
    assert advisory_databases({"sources": ["index"], "advisories": ["mine", "crates.io"]}) == ["mine", *official]
    assert advisory_databases({"sources": ["index"]}) == []
