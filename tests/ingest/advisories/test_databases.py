"""Several databases at once, and the flaws that they share."""

import gzip
import shutil
import tarfile
import threading
import zipfile
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer

import pytest

from advisory_support import advisory, affected, osv, write_advisories
from cratehouse import CratehouseError
from cratehouse.ingest.advisories.files import MOST_FILES, MOST_PACKED, MOST_UNPACKED, find_files
from cratehouse.ingest.advisories.records import read_records
from cratehouse.warehouse.layout import DataFolder
from project_support import CRITICAL, run_audit, write_project
from support import Warehouse, dep, in_process, release, write_files

VERSIONS = ("1.0.0", "2.0.0", "3.0.0")
SCORED = [{"type": "CVSS_V3", "score": CRITICAL}]
MARKUP = "<script>alert(1)</script>"
RUSTSEC = [
    advisory("RUSTSEC-2099-0001", "a", [">= 2"], aliases=["CVE-1"], informational="unsound"),
    advisory("RUSTSEC-2099-0002", "split", [">= 2"], aliases=["GHSA-split"]),
    advisory("RUSTSEC-2099-0003", "split", [">= 3"], aliases=["GHSA-split"]),
]
RECORDS = [
    osv("RUSTSEC-2099-0001", affected("a", "introduced 0")),
    osv("RUSTSEC-2099-0000", affected("a", "introduced 0"), aliases=["CVE-1"]),
    osv(
        "GHSA-both",
        affected("a", "introduced 0"),
        affected("b", "introduced 0", "fixed 2.0.0"),
        affected("c", "introduced 0", "fixed 3.0.0"),
        aliases=["CVE-1"],
        severity=SCORED,
        summary=MARKUP,
    ),
    osv("GHSA-related", affected("a", versions=["3.0.0"]), related=["CVE-1"]),
    osv("GHSA-split", affected("split", "introduced 0")),
    osv("GHSA-evil", affected("evil", versions=["1.0.0"])),
    osv("MAL-2099-1", affected("evil", versions=["3.0.0"]), aliases=["GHSA-evil"]),
    osv("GHSA-duplicate", affected("evil", "introduced 0"), aliases=["GHSA-evil"], withdrawn="2024-06-01T00:00:00Z"),
    osv("GHSA-python", affected("a", "introduced 0", ecosystem="PyPI")),
    ("broken.json", osv("GHSA-broken", affected("b", "introduced 0"), affected("c", "introduced 0"))[1][:-1]),
]


@pytest.fixture(scope="module")
def both(tmp_path_factory):
    folder = tmp_path_factory.mktemp("databases")
    databases = [write_files(folder / "osv", dict(RECORDS)), write_advisories(folder / "rustsec", *RUSTSEC)]
    releases = [release(name, version) for name in ("a", "b", "c", "split", "evil") for version in VERSIONS]
    return Warehouse(folder / "data").load(*releases, release("app", "1.0.0", dep("b"), dep("c")), advisories=databases)


def test_one_flaw_has_one_row_for_each_release(both):
    query = (
        "SELECT advisory, crate, kind, list(version ORDER BY version) FROM affected_versions GROUP BY ALL ORDER BY ALL"
    )
    assert both.rows(query) == [
        ("GHSA-both", "b", "vulnerability", ["1.0.0"]),
        ("GHSA-both", "c", "vulnerability", ["1.0.0", "2.0.0"]),
        ("GHSA-evil", "evil", "vulnerability", ["1.0.0", "3.0.0"]),
        ("GHSA-related", "a", "vulnerability", ["3.0.0"]),
        ("RUSTSEC-2099-0001", "a", "unsound", ["1.0.0"]),
        ("RUSTSEC-2099-0002", "split", "vulnerability", ["1.0.0"]),
        ("RUSTSEC-2099-0003", "split", "vulnerability", ["1.0.0", "2.0.0"]),
    ]


def test_a_flaw_has_what_any_of_its_records_knows(both):
    query = "SELECT aliases, score, categories FROM advisories WHERE advisory = ?"
    assert both.rows(query, ["RUSTSEC-2099-0001"]) == [(["CVE-1", "GHSA-both", "RUSTSEC-2099-0000"], 9.8, [])]
    assert both.rows(query, ["RUSTSEC-2099-0002"]) == [(["GHSA-split"], None, [])]
    assert both.rows(query, ["GHSA-evil"]) == [(["MAL-2099-1"], None, ["malicious"])]
    assert both.column("SELECT flaw FROM advisories WHERE advisory = 'GHSA-both'") == [
        *("RUSTSEC-2099-0001", "GHSA-both", "GHSA-both")
    ]


def test_the_crates_of_one_record_are_kept_apart(both):
    counts = "SELECT crate, exposed_count FROM advisory_exposure WHERE advisory = 'GHSA-both'"
    assert both.rows(counts) == [("b", 1), ("c", 1)]
    fixes = "SELECT crate, fixed_version FROM unfixable_exposure WHERE root = 'app' ORDER BY crate"
    assert both.rows(fixes) == [("b", "2.0.0"), ("c", "3.0.0")]
    assert both.column("SELECT path FROM rejects") == ["broken.json"]


def test_the_page_gives_credit_and_keeps_text_as_text(both, tmp_path):
    assert in_process("report", "app", "-o", tmp_path / "page.html", "--data", both.data).returncode == 0
    page = (tmp_path / "page.html").read_text()
    assert "the GitHub Advisory Database (CC-BY-4.0)" in page
    assert (page.count("&lt;script&gt;alert(1)"), page.count(MARKUP)) == (2, 0)


@pytest.fixture
def served(tmp_path):
    """The URL of `tmp_path`."""
    with ThreadingHTTPServer(("127.0.0.1", 0), partial(SimpleHTTPRequestHandler, directory=tmp_path)) as server:
        threading.Thread(target=server.serve_forever, kwargs={"poll_interval": 0.05}, daemon=True).start()
        yield f"http://127.0.0.1:{server.server_port}"
        server.shutdown()


def test_a_database_that_cannot_be_reached_stops_nothing_else(warehouse, tmp_path, served):
    def audit():
        return run_audit(warehouse, write_project(tmp_path / "app", "a 1.0.0")).output

    rustsec, url = write_advisories(tmp_path / "rustsec", RUSTSEC[0]), f"{served}/all.zip"
    with pytest.raises(CratehouseError, match="HTTP 404"):
        warehouse.load(release("a"), advisories=[rustsec, url])
    assert warehouse.column("SELECT advisory FROM affected_versions") == ["RUSTSEC-2099-0001"]
    assert f"{url} has never been read" in audit()

    records = write_files(tmp_path / "osv", dict([osv("GHSA-1", affected("a", "introduced 0"))]))
    shutil.make_archive(tmp_path / "all", "zip", records)
    warehouse.build()
    assert "--advisories" not in audit()
    assert not warehouse.build().summary.published

    (tmp_path / "all.zip").unlink()
    write_advisories(rustsec, RUSTSEC[0], advisory("RUSTSEC-2099-0009", "a"))
    with pytest.raises(CratehouseError, match="HTTP 404"):
        warehouse.build()
    assert warehouse.column("SELECT advisory FROM affected_versions") == [
        *("GHSA-1", "RUSTSEC-2099-0001", "RUSTSEC-2099-0009")
    ]
    assert f" for {url}." in audit()


def read_database(location, tmp_path):
    return read_records(str(location), find_files(str(location), DataFolder.at(tmp_path)).files())


def test_a_tar_archive_and_a_single_record(tmp_path):
    records = write_files(tmp_path / "osv", dict(RECORDS[:1]))
    archive = shutil.make_archive(tmp_path / "all", "gztar", records)
    for location in (archive, records / RECORDS[0][0]):
        assert len(read_database(location, tmp_path).rows) == 1


def _too_large(path):
    with path.open("wb") as file:
        file.truncate(MOST_PACKED + 1)


def _too_many(path):
    with zipfile.ZipFile(path, "w") as archive:
        for number in range(MOST_FILES + 1):
            archive.writestr(str(number), "")


def _zip_of_zeros(path):
    with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED, compresslevel=1) as archive:
        archive.writestr("zeros", bytes(MOST_UNPACKED + 1))


def _tar_with_an_endless_header(path):
    header = tarfile.TarInfo("name")
    header.type, header.size = tarfile.XHDTYPE, 1 << 30
    path.write_bytes(gzip.compress(header.tobuf(tarfile.USTAR_FORMAT)) + gzip.compress(bytes(1 << 20)) * 1024)


def _one_text_for_many_crates(path):
    entries = (affected(f"crate{number}", "introduced 0") for number in range(1000))
    path.write_text(osv("GHSA-1", *entries, details="x" * 500_000)[1])


@pytest.mark.parametrize(
    ("write", "limit"),
    [
        (_too_large, "64 MiB"),
        (_one_text_for_many_crates, "128 MiB of records"),
        (_too_many, "50,000 files"),
        (_zip_of_zeros, "128 MiB when unpacked"),
        (_tar_with_an_endless_header, "128 MiB when unpacked"),
    ],
)
def test_an_archive_past_a_limit_is_refused(tmp_path, write, limit):
    write(tmp_path / "all")
    with pytest.raises(CratehouseError, match=f"more than {limit}"):
        read_database(tmp_path / "all", tmp_path)
