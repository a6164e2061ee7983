"""An advisory reaches its crate however it spells the name, and whatever other records say."""

import pytest

from advisory_support import advisory, affected, osv, write_advisories
from project_support import audit_json, built_case, findings, package, project, run_audit, write_project
from support import Warehouse, dep, release, write_files, write_index

pytestmark = pytest.mark.slow


def found(warehouse, *arguments):
    return [
        (each["crate"], each["advisory"]) for each in findings(audit_json(warehouse, *arguments)) if each["advisory"]
    ]


def test_a_name_in_another_case_or_with_an_underscore(tmp_path):
    warehouse = built_case("advisory-name-spelling", tmp_path, projects=[tmp_path / "project"])
    expected = [("leaf-io", "GHSA-2222-2222-2222"), ("twig", "GHSA-3333-3333-3333")]
    assert found(warehouse, tmp_path / "project") == expected
    for table in ("advisories", "affected_versions", "exposure", "project_findings"):
        assert warehouse.rows(f"SELECT DISTINCT crate, advisory FROM {table} ORDER BY ALL") == expected, table


def test_the_spelling_follows_the_index_and_a_crate_that_it_lacks_is_reached_too(warehouse, tmp_path):
    records = [
        osv("MAL-1", affected("evil_twin", versions=["1.0.0"]), affected("Evil-Twin", versions=["2.0.0"])),
        osv("GHSA-1", affected("EVIL-TWIN", versions=["3.0.0"]), aliases=["MAL-1"]),
    ]
    options = {"advisories": write_files(tmp_path / "db", dict(records))}
    app = write_project(tmp_path / "app", "evil-twin 2.0.0")
    for number, releases in enumerate([[], [release("evil-twin", "2.0.0")], []]):
        warehouse.load(release("other"), *releases, **options)
        assert found(warehouse, app) == [("evil-twin", "GHSA-1")]
        fresh = Warehouse(tmp_path / f"fresh-{number}").load(release("other"), *releases, **options)
        assert warehouse.rows("FROM advisories") == fresh.rows("FROM advisories")
        assert warehouse.value("SELECT count(*) FROM affected_versions") == len(releases)


def test_a_private_crate_with_a_like_name_is_not_reached(warehouse, tmp_path):
    url = "sparse+https://registry.example/"
    private = write_index(tmp_path / "private", [release("own-lib", "1.0.0", dep("other"), cksum="1" * 64)])
    advisories = write_advisories(tmp_path / "db", advisory("OWN", "own_lib"), advisory("SAME", "own-lib"))
    public = write_index(tmp_path / "public", [release("other")])
    warehouse.build(private, public, registries=[f"{url}={private}"], advisories=advisories)
    locks = {"private": package("own-lib", source=url, checksum="1" * 64), "public": package("own-lib")}
    write_files(tmp_path, {f"{name}.lock": project("own-lib") + text for name, text in locks.items()})
    assert found(warehouse, tmp_path / "private.lock") == []
    assert found(warehouse, tmp_path / "public.lock") == [("own-lib", "OWN"), ("own-lib", "SAME")]
    assert warehouse.rows("FROM affected_versions") == []


def test_one_id_in_two_databases_reaches_both_crates_unless_a_later_copy_drops_one(warehouse, tmp_path):
    first = [
        advisory("RUSTSEC-0000-0000", "a"),
        osv("GHSA-1", affected("a", "introduced 0"), affected("b", "introduced 0")),
    ]
    later = osv("GHSA-1", affected("a", "introduced 0"), modified="2025-01-01T00:00:00Z")
    databases = [
        write_advisories(tmp_path / "one", *first),
        write_advisories(tmp_path / "two", advisory("RUSTSEC-0000-0000", "b"), later),
    ]
    warehouse.load(release("a"), release("b"), advisories=databases)
    assert warehouse.rows("SELECT advisory, crate FROM affected_versions ORDER BY ALL") == [
        *(("GHSA-1", "a"), ("RUSTSEC-0000-0000", "a"), ("RUSTSEC-0000-0000", "b"))
    ]


@pytest.fixture(scope="module")
def two_flaws(tmp_path_factory):
    return built_case("two-flaws-one-alias-list", tmp_path_factory.mktemp("two-flaws"))


BOTH, LOW, CRITICAL = "RUSTSEC-2099-0001", "GHSA-2222-2222-2222", "GHSA-3333-3333-3333"


@pytest.mark.parametrize(
    ("version", "ignored", "left"),
    [
        ("1.1.0", [], [CRITICAL]),
        ("1.1.0", ["CVE-2099-0001", BOTH, LOW], [CRITICAL]),
        ("1.1.0", ["cve-2099-0002"], []),
        ("1.0.0", [], [CRITICAL, BOTH, LOW]),
        ("1.0.0", ["CVE-2099-0002"], [BOTH, LOW]),
        ("1.0.0", ["CVE-2099-0001", "CVE-2099-0002"], []),
        ("1.2.0", [], []),
    ],
)
def test_a_record_of_another_flaw_keeps_its_range_and_needs_its_own_ignore(two_flaws, tmp_path, version, ignored, left):
    arguments = [write_project(tmp_path, f"leaf {version}"), *(f"--ignore={each}" for each in ignored)]
    assert [advisory for _, advisory in found(two_flaws, *arguments)] == left
    assert run_audit(two_flaws, *arguments).exit_code == bool(left)


def test_an_ignore_of_a_part_says_why_it_does_not_hold(two_flaws, tmp_path):
    report = audit_json(two_flaws, write_project(tmp_path, "leaf 1.0.0"), "--ignore", "CVE-2099-0001")
    assert report["notes"] == [f"The ignore of CVE-2099-0001 by --ignore is only a part of {BOTH}."]
