import base64
import logging
import threading
import time
from email.utils import formatdate

import pytest

from cratehouse.common.errors import CratehouseError, TransientError
from cratehouse.common.index_layout import index_path_of
from cratehouse.sources.crossing import crawl_together
from cratehouse.sources.sparse import client as sparse_client
from cratehouse.sources.sparse.registry import SparseRegistry
from cratehouse.warehouse.layout import DataFolder
from registry_server import Registry
from support import Warehouse, cli, dep, release

pytestmark = pytest.mark.slow

APP, LIB = "3/a/app", "3/l/lib"
RECORDS = [release("app", "1.0.0", dep("lib")), release("lib"), release("lib", "1.1.0"), release("other")]


@pytest.fixture
def registry():
    with Registry() as registry:
        yield registry.hold(*RECORDS)


@pytest.fixture(autouse=True)
def short_pauses(monkeypatch):
    monkeypatch.setattr(sparse_client, "FIRST_PAUSE_SECONDS", 0.001)


@pytest.fixture
def crawl(registry, tmp_path):
    """Returns the content of each fetched crate's file."""

    def run(*crates, source=None, is_only=True):
        sparse = SparseRegistry(source or registry.source, crates or ("app",), DataFolder(tmp_path), is_only)
        sparse.update(None)
        crawl_together([sparse], {sparse.name: sparse.name})
        units = [unit for unit in sparse.listing() if unit != "config.json"]
        return {document.unit: document.stream.read() for document in sparse.read(units)}

    return run


def events(warehouse):
    return warehouse.rows("SELECT crate, version, event FROM events ORDER BY ALL")


def test_the_crawl_reaches_what_resolution_can_ask_for_and_no_more(registry, crawl):
    def optional(name, **fields):
        return dep(name, optional=True, **fields)

    wanted = [
        "of-old-root", "of-yanked-root", "root-option", "builder", "on-windows", "Real_Name", "of-lower-match",
        "of-default-release", "by-default", "by-request", "by-slash", "by-weak-slash", "by-forwarding", "late-leaf",
        "by-same-name",
    ]  # fmt: skip
    unwanted = ["tester", "foreign", "unused-option", "of-unmatched", "of-yanked", "of-invalid", "default-off", "alias"]
    options = ["by-default", "by-request", "by-slash", "by-weak-slash", "by-forwarding", "unused-option", "late"]
    registry.hold(
        release("app", "0.1.0", dep("of-old-root")),
        release("app", "0.2.0", dep("of-yanked-root"), yanked=True),
        release(
            "app",
            "1.0.0",
            dep("lib", features=["asked"]),
            dep("bare", default_features=False),
            dep("builder", kind="build"),
            dep("on-windows", target="cfg(windows)"),
            dep("alias", package="Real_Name"),
            dep("tester", kind="dev"),
            dep("foreign", registry="https://elsewhere.example.invalid/index"),
            dep("long-way"),
            optional("root-option"),
            features={"extra": ["lib/forwarded"]},
        ),
        release("lib", "0.9.0", dep("of-unmatched")),
        release("lib", "1.0.0", dep("of-lower-match")),
        release(
            "lib",
            "1.1.0",
            *map(optional, options),
            optional("by-same-name"),
            features={
                "default": ["by-default"],
                "asked": ["more"],
                "more": ["asked", "by-slash/x"],
                "by-slash": ["dep:by-slash", "by-same-name"],
            },
            features2={"more": ["dep:by-request", "by-weak-slash?/x"], "forwarded": ["dep:by-forwarding"]},
        ),
        release("lib", "1.2.0", dep("of-yanked"), yanked=True),
        release("lib", "2.0.0", dep("of-default-release")),
        release("lib", "3.0.0", dep("of-invalid", "nonsense")),
        release("bare", "1.0.0", optional("default-off"), features={"default": ["default-off"]}),
        release("bare", "2.0.0"),
        # A feature asked of a crate that was fetched in an earlier round.
        release("long-way", "1.0.0", dep("longer-way")),
        release("longer-way", "1.0.0", dep("lib", features=["late"])),
        release("late", "1.0.0", dep("late-leaf"), dep("app")),
        *map(release, wanted + unwanted),
    )
    reached = ["app", "lib", "bare", "long-way", "longer-way", "late", *wanted]
    assert crawl("App").keys() == set(map(index_path_of, reached))
    assert len(registry.requests) == len(reached) + 1
    assert registry.requests[0].path == "config.json"
    assert all(seen.headers["User-Agent"].startswith("cratehouse/") for seen in registry.requests)


def test_a_dependency_name_cannot_steer_a_request(registry, crawl):
    registry.hold(release("app", "1.0.0", *map(dep, ["../../x", "a?b", "config.json", "x" * 300])))
    assert crawl().keys() == {APP}
    assert registry.crates_asked() == {"app"}


def test_requests_are_concurrent(registry, crawl):
    together = threading.Barrier(4, timeout=20)
    names = ["one", "two", "six", "ten"]
    registry.hold(*map(release, names)).before_reply = lambda path: path == "config.json" or together.wait()
    assert all(crawl(*names).values())
    assert not together.broken


@pytest.mark.parametrize("validator", ["ETag", "Last-Modified"])
def test_unchanged_files_are_revalidated(registry, crawl, validator):
    registry.validator = validator
    crawl()
    registry.hold(*RECORDS, release("lib", "1.2.0"))
    assert crawl() == {path: registry.files[path] for path in (APP, LIB)}
    assert {seen.path: seen.status for seen in registry.requests} == {"config.json": 304, APP: 304, LIB: 200}


def test_a_damaged_copy_is_fetched_again_and_an_unreached_one_is_dropped(registry, crawl, tmp_path):
    first = crawl()
    [copy] = tmp_path.glob("state/sparse/*/lib")
    for damaged in (copy.read_bytes().replace(b"1.1.0", b"1.2.0"), copy.read_bytes()[:-90], b""):
        copy.write_bytes(damaged)
        assert crawl() == first
    crawl("other")
    assert not copy.exists()


PASSING = [
    500, 503, 429, 408, "hang up", "cut", "cut chunks", "unframed, empty", "unframed, cut in a line",
    "unframed, cut after a line", (200, {"Content-Encoding": "gzip"}), b"", b"\r\n",
    b'<!DOCTYPE html><script>login({"vers": 2})</script>', b"Please log in", b'{"errors":[]}',
]  # fmt: skip


@pytest.mark.parametrize("fault", PASSING, ids=str)
def test_a_passing_fault_is_retried_and_a_lasting_one_is_an_error(registry, crawl, fault):
    first = crawl()
    registry.faults[LIB] = [fault] * (2 * sparse_client.ATTEMPTS - 1)
    with pytest.raises(TransientError, match=f"Cannot fetch {registry.url}{LIB}"):
        crawl()
    assert crawl() == first
    assert not registry.faults[LIB]


def test_an_empty_reply_for_a_crate_that_never_had_releases_means_no_such_crate(registry, crawl):
    registry.faults[LIB] = [b"", b""]
    assert crawl()[LIB] == crawl()[LIB] == b""


def test_a_login_page_fails_a_first_crawl_too(registry, crawl):
    registry.faults[LIB] = [200] * sparse_client.ATTEMPTS
    with pytest.raises(TransientError, match="may be a login or error page"):
        crawl()


@pytest.mark.parametrize("fault", ["dripping headers", "dripping body"])
def test_a_dripping_reply_meets_a_deadline(registry, crawl, monkeypatch, fault):
    monkeypatch.setattr(sparse_client, "TIMEOUT_SECONDS", 0.2)
    monkeypatch.setattr(sparse_client, "ATTEMPTS", 2)
    registry.faults["config.json"] = [fault] * 2
    with pytest.raises(TransientError, match="timed out"):
        crawl()


def test_a_whole_reply_needs_no_length(registry, crawl):
    registry.faults.update({"config.json": ["unframed"], LIB: ["unframed"]})
    assert crawl()[LIB] == registry.files[LIB].rstrip()


def test_a_silent_or_absent_server_is_an_error(registry, crawl, monkeypatch):
    with Registry() as stopped:
        pass
    with pytest.raises(TransientError, match="refused"):
        crawl(source=stopped.source)
    monkeypatch.setattr(sparse_client, "TIMEOUT_SECONDS", 0.1)
    registry.faults["config.json"] = ["stall"] * sparse_client.ATTEMPTS
    with pytest.raises(TransientError, match="timed out"):
        crawl()


@pytest.mark.parametrize("spelling", [lambda: "1", lambda: formatdate(time.time() + 3, usegmt=True)])
def test_retry_after_is_honoured(registry, crawl, spelling):
    def refuse_once(path):
        if len(registry.asked(LIB)) == 1:
            registry.faults[LIB] = [(429, {"Retry-After": spelling()})]

    registry.before_reply = refuse_once
    crawl()
    refused, served = registry.asked(LIB)
    assert served.time - refused.time >= 1


@pytest.mark.parametrize(
    ("path", "fault", "message"),
    [
        (LIB, 403, "HTTP 403 Forbidden"),
        (LIB, 304, "HTTP 304"),
        (LIB, (429, {"Retry-After": "86400"}), "asks to wait 86400 s"),
        ("config.json", 404, "config.json does not exist"),
        ("config.json", 200, "config.json is not a registry's"),
        (APP, 404, "has no crate named app"),
    ],
)
def test_a_refusal_is_not_retried(registry, crawl, path, fault, message):
    registry.faults[path] = [fault]
    with pytest.raises(CratehouseError, match=message) as raised:
        crawl()
    assert not isinstance(raised.value, TransientError)


def test_an_endless_reply_is_an_error(crawl, monkeypatch):
    monkeypatch.setattr(sparse_client, "MOST_BYTES", 100)
    with pytest.raises(CratehouseError, match="is larger than"):
        crawl()


def test_a_misspelled_crate_is_named(crawl, caplog):
    with caplog.at_level(logging.WARNING, "cratehouse"):
        crawl("app", "apq")
    assert "has no crate named apq" in caplog.text


def test_wrong_usage_is_explained(registry, warehouse):
    for source, crates, message in [
        (registry.source, [], "Name those to start from with --crate"),
        (registry.source, ["app,lib"], "is not a crate's name"),
        ("sparse+file:///index", ["app"], "is not a sparse registry's address"),
    ]:
        with pytest.raises(CratehouseError, match=message):
            warehouse.build(source, crates=crates)
    assert not registry.requests


def test_the_token_goes_only_to_a_registry_that_asks_for_it(registry, crawl, monkeypatch):
    def tokens(server):
        return [seen.headers.get("Authorization") for seen in server.requests]

    monkeypatch.setenv("CRATEHOUSE_REGISTRY_TOKEN", "s3cret\n")
    crawl()
    assert tokens(registry) == [None] * 3

    registry.hold(*RECORDS).config["auth-required"] = True
    crawl()
    assert tokens(registry) == [None, "s3cret", "s3cret"]

    registry.hold(*RECORDS).authorization = "s3cret"
    with Registry().hold(*RECORDS) as mirror:
        registry.faults[LIB] = [(302, {"Location": mirror.url + LIB})]
        assert crawl()[LIB] == mirror.files[LIB]
    assert tokens(registry) == [None, "s3cret", "s3cret", "s3cret"]
    assert tokens(mirror) == [None]


def test_among_several_registries_a_token_must_name_its_own(registry, crawl, monkeypatch):
    registry.authorization = "s3cret"
    monkeypatch.setenv("CRATEHOUSE_REGISTRY_TOKEN", "s3cret")
    monkeypatch.setenv("CARGO_REGISTRIES_OURS_TOKEN", "s3cret")
    with pytest.raises(CratehouseError, match=r"401.*CARGO_REGISTRIES_<NAME>_TOKEN"):
        crawl(is_only=False)
    monkeypatch.setenv("CARGO_REGISTRIES_OURS_INDEX", registry.source)
    assert crawl(is_only=False).keys() == {APP, LIB}


@pytest.mark.parametrize(("token", "message"), [("wr0ng", "refused the credentials"), ("wr0ng\nx", "HTTP header")])
def test_a_bad_token_is_not_repeated(registry, crawl, monkeypatch, token, message):
    registry.authorization = "s3cret"
    monkeypatch.setenv("CRATEHOUSE_REGISTRY_TOKEN", token)
    with pytest.raises(CratehouseError, match=message) as raised:
        crawl()
    assert "wr0ng" not in str(raised.value)


def test_a_password_is_used_and_not_kept(registry, warehouse):
    registry.authorization = "Basic " + base64.b64encode(b"me:s3cret@").decode()
    source = registry.source.replace("://", "://me:s3cret%40@")
    done = cli("build", "--direct", source, "--crate", "app", "--data", warehouse.data)
    assert done.returncode == 0, done.stderr
    assert "s3cret" not in done.stdout + done.stderr
    assert not [path for path in warehouse.data.rglob("*") if path.is_file() and b"s3cret" in path.read_bytes()]
    assert warehouse.column("SELECT crate FROM crates") == ["app", "lib"]
    assert warehouse.column("SELECT crate_url FROM versions")[0] == f"{registry.config['dl']}/app/1.0.0/download"


@pytest.mark.parametrize("status", [404, 410, 451])
def test_a_crate_that_is_gone_is_listed_as_empty(registry, crawl, status):
    crawl()
    registry.faults[LIB] = [status]
    assert crawl()[LIB] == b""


def test_history_records_the_registry_and_not_the_crawl(registry, warehouse, tmp_path):
    apps = [release("app", "1.0.0", dep("lib"), dep("doomed"), dep("awaited"))]
    steady = [release("other"), release("left"), release("entered")]
    registry.hold(*apps, *steady, release("lib", "1.0.0", dep("left")), release("doomed"))
    warehouse.build(registry.source, crates=["app"])
    assert not warehouse.build().summary.published

    now = [
        release("lib", "1.0.0", dep("left"), yanked=True),
        release("lib", "1.1.0", dep("entered")),
        release("awaited"),
    ]
    registry.hold(*apps, *steady, *now)
    warehouse.build(crates=["app", "other"])
    expected = [
        ("awaited", "1.0.0", "published"),
        ("doomed", "1.0.0", "deleted"),
        ("lib", "1.0.0", "yanked"),
        ("lib", "1.1.0", "published"),
    ]
    assert events(warehouse) == expected
    assert warehouse.column("SELECT crate FROM removed_versions") == ["doomed"]
    assert warehouse.column("SELECT crate FROM crates") == ["app", "awaited", "entered", "lib", "other"]
    assert warehouse.column("SELECT crate FROM resolutions WHERE status = 'exact'") == [
        "awaited", "entered", "lib", "other"
    ]  # fmt: skip
    assert warehouse.tables() == Warehouse(tmp_path / "fresh").build(registry.source, crates=["app", "other"]).tables()


def test_a_server_error_or_an_error_page_is_no_deletion(registry, warehouse):
    warehouse.build(registry.source, crates=["app"])
    for fault, cause in [(500, "HTTP 500"), (200, "login or error page"), (b"", "the reply is empty")]:
        registry.faults[APP] = [fault] * sparse_client.ATTEMPTS
        with pytest.raises(TransientError, match=cause):
            warehouse.build()
    assert not warehouse.build().summary.published
    assert events(warehouse) == []
