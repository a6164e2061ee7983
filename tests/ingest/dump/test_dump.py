"""The fixtures were written by PostgreSQL: see tests/fixtures/dump/make.sh."""

import base64
import hashlib
import io
import tarfile
import threading
import zipfile
from datetime import datetime
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

from advisory_support import advisory, write_advisories
from cratehouse.common.errors import CratehouseError, TransientError
from cratehouse.ingest.index import planning
from cratehouse.warehouse.layout import parts
from cratehouse.warehouse.schema.dump import DUMP_TABLES
from support import ROOT, Warehouse, dep, release, write_index

pytestmark = pytest.mark.slow

FIXTURES = ROOT / "tests" / "fixtures" / "dump"
DOCUMENTED = FIXTURES / "documented.tar.gz"
RELEASES = [
    release("app", "1.0.0", pubtime="2018-08-08T08:08:08Z"),
    release("app", "1.10.0+build.5", dep("Lib"), dep("newer")),
    release("Lib"),
    release("nan", "1.0.0", dep("Lib")),
    release("NULL"),
    release("newer"),
]


def edited(path, **edits):
    """Writes the documented dump with each named file passed through its edit. None leaves the file out."""
    with tarfile.open(DOCUMENTED) as original, tarfile.open(path, "w:gz", compresslevel=1) as changed:
        for member in filter(tarfile.TarInfo.isfile, original):
            edit = edits.get(member.name.rpartition("/")[2].removesuffix(".csv"), lambda content: content)
            if edit:
                content = edit(original.extractfile(member).read())
                member.size = len(content)
                changed.addfile(member, io.BytesIO(content))
    return path


def replacing(old, new):
    def edit(content):
        assert old in content
        return content.replace(old, new, 1)

    return edit


@pytest.fixture(scope="module", params=["documented", "shifted"])
def loaded(request, tmp_path_factory):
    folder = tmp_path_factory.mktemp("dump")
    advisories = write_advisories(folder / "db", advisory("A", "Lib"))
    return Warehouse(folder / "data").load(*RELEASES, dump=FIXTURES / f"{request.param}.tar.gz", advisories=advisories)


def test_crate_metadata(loaded):
    assert loaded.rows("FROM crate_metadata") == [
        ("Lib", "long " * 300000, None, None, None, 5000000000, 9, ["web"], []),
        ("NULL", "", None, None, None, 0, 0, [], []),
        (
            "app",
            'Two lines,\n"quoted", with a \\ and é🦀\r\n',
            "https://git.example.invalid/app",
            "https://example.invalid",
            "https://docs.example.invalid/app",
            100,
            7,
            ["null", "web"],
            ["web-programming::http-client"],
        ),
        ("nan", None, None, None, None, 5, 0, [], []),
    ]


def test_version_metadata(loaded):
    assert loaded.rows("FROM version_metadata") == [
        ("Lib", "1.0.0", "GPL-3.0-only", None, 2147483647, datetime(2019, 1, 1), None),
        ("NULL", "1.0.0", None, 1, 0, datetime(2021, 1, 1, 12), "first"),
        ("app", "1.0.0", "MIT OR Apache-2.0", 1234, 40, datetime(2020, 1, 2, 3, 4, 5), "first"),
        ("app", "1.10.0+build.5", "MIT OR Apache-2.0", 2345, 60, datetime(2020, 12, 31, 23, 59, 59), "true"),
        ("nan", "1.0.0", "MIT/X11", 2, 5, datetime(2021, 1, 1, 12, 0, 1), "first"),
    ]


def test_crate_owners(loaded):
    assert loaded.rows("FROM crate_owners") == [
        ("Lib", "true", "user", 2),
        ("NULL", "github:org:team", "team", 1),
        ("app", "github:org:team", "team", 1),
        ("app", "first", "user", 1),
        ("nan", "first", "user", 1),
    ]


def test_the_tables_are_empty_and_of_the_same_types_without_a_dump(loaded, sample):
    for table in DUMP_TABLES:
        assert sample.rows(f"FROM {table.name}") == []
        assert sample.rows(f"DESCRIBE {table.name}") == loaded.rows(f"DESCRIBE {table.name}")


def test_the_dump_fills_only_the_times_that_the_index_lacks(loaded):
    first, last = datetime(2018, 8, 8, 8, 8, 8), datetime(2020, 12, 31, 23, 59, 59)
    assert loaded.column("SELECT published_at FROM versions WHERE crate IN ('app', 'newer')") == [first, last, None]
    assert loaded.rows("SELECT first_published_at, last_published_at FROM crates WHERE crate = 'app'") == [
        (first, last)
    ]
    assert loaded.column("SELECT version FROM resolve('app', as_of := '2020-06-01')") == ["1.0.0"]


def test_lockfile_licenses(loaded):
    assert loaded.rows("SELECT crate, license FROM lockfile_licenses WHERE root = 'app' ORDER BY crate") == [
        ("Lib", "GPL-3.0-only"),
        ("app", "MIT OR Apache-2.0"),
        ("newer", None),
    ]


def test_exposure_by_downloads(loaded):
    assert loaded.rows("SELECT root, downloads, advisory, depth FROM exposure_by_downloads") == [
        ("Lib", 5000000000, "A", 0),
        ("app", 100, "A", 1),
        ("nan", 5, "A", 1),
    ]


def test_single_owner_crates(loaded):
    assert loaded.rows("FROM single_owner_crates") == [
        ("Lib", "true", 2, 2, 5000000000, 9),
        ("nan", "first", 0, 0, 5, 0),
    ]


def test_a_refresh_equals_a_fresh_build_as_the_dump_comes_changes_and_goes(warehouse, tmp_path, monkeypatch):
    def files():
        return [path.stat().st_ino for path in parts(warehouse.data / "parquet" / "current", "versions")]

    monkeypatch.setattr(planning, "PARTITION_SIZE", 400)
    index, dump = write_index(tmp_path / "index", RELEASES), edited(tmp_path / "dump.tar.gz")
    undated = warehouse.build(index).tables()
    assert warehouse.build(dump=dump).value("SELECT count(published_at) FROM versions") == 5
    assert not warehouse.build().summary.published

    before = files()
    edited(dump, versions=replacing(b"2019-01-01 00:00:00.5", b"2017-07-07 00:00:00"))
    assert warehouse.build().tables() == Warehouse(tmp_path / "fresh").build(index, dump=dump).tables()
    assert warehouse.value("SELECT first_published_at FROM crates WHERE crate = 'Lib'") == datetime(2017, 7, 7)
    assert [new == old for new, old in zip(files(), before, strict=True)] == [False, True]

    write_index(index, [*RELEASES, release("Lib", "2.0.0")])
    times = warehouse.build().column("SELECT published_at FROM versions WHERE crate = 'Lib'")
    assert times == [datetime(2017, 7, 7), None]

    assert warehouse.build(write_index(index, RELEASES), forget=["dump"]).tables() == undated
    assert warehouse.column("SELECT event FROM events") == ["published", "deleted"]


@pytest.mark.parametrize(
    ("edits", "message"),
    [
        ({"versions": replacing(b",license,", b",licence,")}, "versions.csv lacks the column `license`"),
        ({"versions": replacing(b",links,", b",license,")}, "the column `license` twice"),
        ({"users": lambda _: b""}, "users.csv lacks the columns `id`, `gh_login`"),
        ({"crate_owners": None}, "lacks data/crate_owners.csv"),
        ({"versions": replacing(b",2345,", b",23.5,")}, "versions.csv, record 2 .*`crate_size`.*'23.5'"),
        (
            {"versions": replacing(b"2020-01-02", b"2020-02-30")},
            "versions.csv, record 1 after the header: `created_at`",
        ),
        (
            {"versions": replacing(b",1.10.0+build.5,", b",,")},
            "versions.csv, record 2 after the header: `num` is empty",
        ),
        (
            {"versions": replacing(b",1.10.0+build.5,", b",1.0.0,")},
            "twice for `version_metadata`.*crate = app, version = 1.0.0",
        ),
        ({"crate_owners": replacing(b"2,0\n", b"2,2\n")}, "record 3 .*`owner_kind` is `2`, which is not 0 or 1"),
    ],
)
def test_a_dump_that_cannot_be_read_is_named_and_nothing_is_published(warehouse, tmp_path, edits, message):
    with pytest.raises(CratehouseError, match=message):
        warehouse.load(*RELEASES, dump=edited(tmp_path / "dump.tar.gz", **edits))
    assert not (warehouse.data / "warehouse.duckdb").exists()


def test_a_user_name_stands_in_for_a_github_login(warehouse, tmp_path):
    dump = edited(tmp_path / "dump.tar.gz", users=lambda _: b"id,username\n1,one\n2,two\n")
    warehouse.load(*RELEASES, dump=dump)
    assert warehouse.column("SELECT owner FROM crate_owners WHERE kind = 'user'") == ["two", "one", "one"]
    assert warehouse.column("SELECT published_by FROM version_metadata WHERE crate = 'app'") == ["one", "two"]


def test_a_file_that_is_no_whole_dump(warehouse, tmp_path):
    (tmp_path / "cut").write_bytes(DOCUMENTED.read_bytes()[:-4])
    (tmp_path / "page").write_text("<html>")
    for name, message in {"cut": "truncated", "page": "lacks data/crates.csv", "absent": "does not exist"}.items():
        with pytest.raises(CratehouseError, match=message):
            warehouse.load(*RELEASES, dump=tmp_path / name)


def test_what_comes_from_an_optional_file_or_column_is_null_without_it(warehouse, tmp_path):
    edits = {"version_downloads": None, "keywords": None, "crates": replacing(b",homepage,", b",home,")}
    warehouse.load(*RELEASES, dump=edited(tmp_path / "dump.tar.gz", **edits))
    found = warehouse.rows("SELECT recent_downloads, keywords, homepage, len(categories) FROM crate_metadata")
    assert found == [(None, None, None, count) for count in (0, 0, 1, 0)]


class DumpHandler(BaseHTTPRequestHandler):
    def do_HEAD(self):
        self.answer(self.server.head_status)

    def do_GET(self):
        self.answer(self.server.status)
        self.wfile.write(self.server.content[: self.server.cut])

    def answer(self, status):
        self.server.requests.append((self.command, self.headers["Authorization"]))
        self.send_response(status)
        self.send_header("Content-Length", len(self.server.content))
        if self.server.tagged:
            self.send_header("ETag", f'"{hashlib.sha256(self.server.content).hexdigest()}"')
        self.end_headers()

    def log_message(self, *arguments):
        pass


@pytest.fixture
def server():
    with ThreadingHTTPServer(("127.0.0.1", 0), DumpHandler) as server:
        server.content, server.cut, server.tagged, server.requests = DOCUMENTED.read_bytes(), None, True, []
        server.status = server.head_status = 200
        server.url = f"http://127.0.0.1:{server.server_port}/db-dump.tar.gz"
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        yield server
        server.shutdown()


def test_a_url_is_downloaded_only_when_it_changed(warehouse, server, tmp_path, monkeypatch):
    monkeypatch.setenv("CRATEHOUSE_URL_CREDENTIALS", "{}")
    warehouse.load(*RELEASES, dump=server.url.replace("//", "//me:secret@"))
    assert "secret" not in (warehouse.data / "parquet" / "current" / "manifest.json").read_text()
    server.requests.clear()
    assert not warehouse.build().summary.published
    assert server.requests == [("HEAD", "Basic " + base64.b64encode(b"me:secret").decode())]

    server.content = edited(tmp_path / "next", crate_downloads=replacing(b"7,100", b"7,101")).read_bytes()
    assert warehouse.build().value("SELECT downloads FROM crate_metadata WHERE crate = 'app'") == 101


def test_a_zip_file_by_url(warehouse, server):
    packed = io.BytesIO()
    with tarfile.open(DOCUMENTED) as tar, zipfile.ZipFile(packed, "w", zipfile.ZIP_DEFLATED) as archive:
        for member in filter(tarfile.TarInfo.isfile, tar):
            archive.writestr(member.name, tar.extractfile(member).read())
    server.content = packed.getvalue()
    assert warehouse.load(*RELEASES, dump=server.url).summary.row_counts["crate_metadata"] == 4


def test_a_server_that_gives_no_version_and_refuses_head(warehouse, server):
    server.tagged, server.head_status = False, 405
    assert warehouse.load(*RELEASES, dump=server.url).summary.row_counts["crate_metadata"] == 4
    assert not warehouse.build().summary.published


@pytest.mark.parametrize(
    ("status", "cut", "failure"),
    [(404, None, CratehouseError), (503, None, TransientError), (200, 9000, TransientError)],
)
def test_only_a_failure_that_may_pass_is_transient(warehouse, server, status, cut, failure):
    server.status, server.cut = status, cut
    with pytest.raises(CratehouseError, match="Cannot fetch") as raised:
        warehouse.load(*RELEASES, dump=server.url)
    assert raised.type is failure
