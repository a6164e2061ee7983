import pytest

from advisory_support import affected, osv
from cratehouse.ingest.advisories.files import File
from cratehouse.ingest.advisories.records import read_records
from project_support import CRITICAL, MEDIUM

GOOD = osv("GOOD-1", affected("a", "introduced 0", "fixed 1.2.0"), summary="Très grave")


def read(*contents):
    files = [
        File(f"{n}.json", None, each.encode() if isinstance(each, str) else each) for n, each in enumerate(contents)
    ]
    return read_records("db", files)


def row(id, *entries, **fields):
    [found] = read(osv(id, *entries, **fields)[1]).rows.to_dicts()
    return found


def last_known(bound, *events):
    return affected("a", *events, database_specific={"last_known_affected_version_range": bound})


@pytest.mark.parametrize(
    ("entries", "patched", "unaffected"),
    [
        ([affected("a", "introduced 0")], [], []),
        ([affected("a", "introduced 0.0.0-0", "fixed 1.2.0", type="SEMVER")], [">= 1.2.0"], []),
        ([affected("a", "introduced 0.9.0", "last_affected 0.24.0")], [], ["< 0.9.0", "> 0.24.0"]),
        (
            [affected("a", "fixed 0.10.1", "introduced 0.10.0-rc.1", "fixed 0.9.0", "introduced 0")],
            [">= 0.9.0, < 0.10.0-rc.1", ">= 0.10.1"],
            [],
        ),
        ([affected("a", "introduced 0", "introduced 1.0.0", "fixed 1.0.0", "fixed 2.0.0")], [">= 2.0.0"], []),
        ([affected("a", "introduced 1.0.0", "fixed 1.0.0")], [], ["*"]),
        ([affected("a", "introduced 1.0.0", "last_affected 1.0.0")], [], ["< 1.0.0", "> 1.0.0"]),
        ([affected("a", "introduced 0", "limit 1.0.0", "limit 2.0.0")], [], [">= 2.0.0"]),
        ([affected("a", "introduced 0", "limit *")], [], []),
        ([affected("a", "introduced 0.8", "fixed v111.25.0+1.1.1t")], [">= 111.25.0"], ["< 0.8.0"]),
        ([affected("a", versions=["0.3.10"])], [], ["< 0.3.10", "> 0.3.10"]),
        (
            [affected("a", "introduced 0", "fixed 1.0.0", versions=["0.5.0", "2.0.0"])],
            [">= 1.0.0, < 2.0.0"],
            ["> 2.0.0"],
        ),
        (
            [affected("a", "introduced 0", "fixed 3.0.0"), affected("a", "introduced 1.0.0", "fixed 2.0.0")],
            [">= 3.0.0"],
            [],
        ),
        ([affected("a", "introduced 1abc", type="GIT", versions=["v1.0.0", "nightly"])], [], ["< 1.0.0", "> 1.0.0"]),
        ([last_known("< 1.2.0", "introduced 0")], [], [">= 1.2.0"]),
        ([last_known("<= 1.2.0", "introduced 0")], [], ["> 1.2.0"]),
        ([last_known("<= 1.2.0", "introduced 0", "fixed 1.3.0")], [">= 1.3.0"], []),
        ([last_known("< 1.2.0", "introduced 2.0.0")], [], ["< 2.0.0"]),
        ([last_known("<= 0.2.1", "introduced 0", "fixed ")], [], ["> 0.2.1"]),
        ([affected("a", "introduced 1.0.0", "last_affected ")], [], ["< 1.0.0"]),
        ([affected("a", "introduced 1.0.0"), affected("a", "introduced 1rc", ecosystem="PyPI")], [], ["< 1.0.0"]),
    ],
)
def test_ranges(entries, patched, unaffected):
    found = row("GHSA-1", *entries)
    assert (found["patched"], found["unaffected"]) == (patched, unaffected)


def test_a_record_of_rustsec():
    about = {"informational": "unsound", "categories": ["memory-corruption"]}
    limits = {"affects": {"os": ["linux"], "arch": ["x86"], "functions": ["a::f"]}, "affected_functions": None}
    links = ["javascript:alert(1)", "https://rustsec.example/RUSTSEC-2099-0001.html", "https://example.invalid/1"]
    found = row(
        "RUSTSEC-2099-0001",
        affected("a", "introduced 0", database_specific=about, ecosystem_specific=limits),
        severity=[{"type": "CVSS_V3", "score": CRITICAL}],
        references=[{"type": "WEB", "url": url} for url in links],
        database_specific={"license": "CC-BY-4.0"},
    )
    names = "database kind categories affected_os affected_arch affected_functions score url license"
    assert [found[name] for name in names.split()] == [
        *("rustsec", "unsound", ["memory-corruption"], ["linux"], ["x86"], ["a::f"]),
        *(9.8, "https://example.invalid/1", "CC-BY-4.0"),
    ]


def test_githubs_word_counts_only_without_a_vector():
    def rated(**fields):
        found = row("GHSA-1", affected("a", "introduced 0"), **fields)
        return found["score"], found["severity"], found["license"]

    assert rated(database_specific={"severity": "MODERATE"}) == (None, "medium", "CC-BY-4.0")
    vector = [{"type": "CVSS_V3", "score": MEDIUM}]
    assert rated(database_specific={"severity": "LOW"}, severity=vector)[:2] == (5.3, "medium")


def test_malware_is_malicious_and_its_crate_is_the_packages_name():
    found = row("MAL-2099-1", affected("a-b", versions=["1.0.0"]), summary="Malicious code in a_b")
    assert (found["crate"], found["categories"], found["database"]) == ("a-b", ["malicious"], "malicious-packages")
    found = row("GHSA-1", affected("a", "introduced 0"), database_specific={"cwe_ids": ["CWE-506"]})
    assert found["categories"] == ["malicious"]


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_a_record_saved_on_windows(encoding):
    assert read(GOOD[1].replace("\n", "\r\n").encode(encoding)).rows.equals(read(GOOD[1]).rows)


BAD = GOOD[1].replace("GOOD", "BAD")


@pytest.mark.parametrize(
    ("content", "line", "reason", "crate"),
    [
        (BAD.replace('"1.2.0"', '"soon"'), 19, "`soon` is not a version", "a"),
        (BAD.replace('"0"', '""'), 16, "`` is not a version", "a"),
        (BAD.replace('"1.2.0"', "1.2"), 1, "Expected `str`", "a"),
        (BAD.replace('"fixed"', '"fix"'), 1, "'fix'", "a"),
        (BAD.replace('"introduced"', '"limit"'), 1, "`introduced`", "a"),
        (BAD.replace("ECOSYSTEM", "GIT"), 1, "neither versions", "a"),
        (BAD.replace('"ranges"', '"range"'), 1, "neither versions", "a"),
        (BAD.replace('"affected"', '"affects"'), 1, "lacks `affected`", "a"),
        (BAD.replace('"package"', '"crate"'), 1, "lacks its `package`", None),
        (BAD.replace("crates.io", "cargo"), 1, "no ecosystem", "a"),
        (BAD.replace("BAD-1", "<b>"), 1, "$.id", "a"),
        (BAD.replace('"a"', "a"), 9, "JSON is broken", None),
        (BAD[:-4], 25, "JSON is broken", "a"),
        (BAD + "\n" + BAD, 27, "JSON is broken", "a"),
        (f"[{BAD}]", 1, "got `array`", "a"),
        ('{"x": ' + "[" * 100_000, 1, "JSON is broken", None),
        (BAD.encode("latin-1"), 4, "UTF-8", "a"),
        (BAD + " " * (1 << 20), 1, "longer than", "a"),
        (GOOD[1], 1, "also the id of 0.json", "a"),
    ],
    ids=lambda value: str(value)[:20],
)
def test_a_bad_record_is_a_reject(content, line, reason, crate):
    rows, rejects = read(GOOD[1], content)
    assert rows["advisory"].to_list() == ["GOOD-1"]
    assert rejects.select("path", "line", "crate").rows() == [("1.json", line, crate)]
    assert reason in rejects["reason"][0]
