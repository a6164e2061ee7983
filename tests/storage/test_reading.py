"""Our own readers of a warehouse in a store."""

import gc
import hashlib
import json
import subprocess
import sys
from uuid import uuid4

import duckdb
import pytest

import s3_server
from bucket_support import Stored, cache, empty_the_disk, fetched_tables
from catalog_support import as_text, full_warehouse, public_sources
from cratehouse import CratehouseError, attach, connect
from cratehouse.storage import reading
from cratehouse.upgrading import derived
from cratehouse.warehouse import manifest
from support import Warehouse, dep, in_process, release, write_files


@pytest.fixture(scope="module")
def local(tmp_path_factory):
    home = tmp_path_factory.mktemp("full")
    model = "-- key: crate\n-- history: true\nCREATE TABLE own AS SELECT crate, version_count FROM crates"
    return full_warehouse(home).build(models=write_files(home / "models", {"own.sql": model}))


@pytest.fixture(scope="module")
def url(local, minio):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("AWS_ENDPOINT_URL", minio.endpoint)
        url = f"s3://public/{uuid4().hex}"
        done = in_process("copy", local.data, url)
    assert done.returncode == 0, done.stderr
    return url


@pytest.fixture
def stored(url, proxy, tmp_path):
    """Tests only read it, and no reader may write to it."""
    proxy.before = lambda request: writes.append(request) if request.is_write else None
    writes = []
    yield Stored(url, tmp_path)
    assert writes == []


@pytest.mark.parametrize("over_http", [False, True])
def test_every_public_object_gives_the_local_rows(local, stored, proxy, over_http):
    data = stored.data.replace("s3:/", proxy.endpoint) if over_http else stored.data
    with connect(local.data) as ours, connect(data) as theirs:
        for query in map(as_text, public_sources(local).values()):
            assert theirs.execute(query).fetchall() == ours.execute(query).fetchall(), query


@pytest.mark.parametrize(
    "command",
    [
        ["sql", "FROM dependents('serde') ORDER BY ALL"],
        ["describe"],
        ["describe", "own"],
        ["resolve", "reqwest", "--features", "json", "--format", "lock"],
        ["audit", "HOME/shop", "--format", "json"],
        ["fix", "HOME/shop", "--manifests", "--format", "json"],
        ["changes", "--since", "2020-01-01", "--format", "json"],
        ["preview"],
        ["report", "serde", "-o", "OUT"],
        ["export", "index", "OUT", "--crate", "reqwest"],
        ["export", "sidecars", "OUT", "--crate", "serde"],
    ],
    ids=lambda command: " ".join(command[:2]),
)
def test_every_reading_command_gives_the_local_result(local, stored, tmp_path, command):
    def result(data, out):
        words = [word.replace("HOME", str(local.data.parent)).replace("OUT", str(out)) for word in command]
        done = in_process(*words, "--data", data)
        files = [out] if out.is_file() else sorted(path for path in out.rglob("*") if path.is_file())
        assert done.returncode == 0 or done.stdout, done.stderr
        return done.returncode, done.stdout.replace(str(out), "OUT"), [file.read_bytes() for file in files]

    assert result(stored.data, tmp_path / "remote") == result(local.data, tmp_path / "local")


def test_an_export_from_a_store_leaves_out_the_projects(bucket, tmp_path):
    done = in_process("export", "warehouse", tmp_path / "study.duckdb", "--data", bucket.watch().data)
    assert done.returncode == 0, done.stderr
    exported = Warehouse(tmp_path / "study.duckdb")
    assert (exported.releases(), exported.rows("FROM projects")) == (["weak 1.0.0"], [])


def test_a_cursor_outlives_its_connection_and_another_connection_gets_an_error(stored):
    query, db = "SELECT count(*) > 0 FROM crates", duckdb.connect()
    attach(db, stored.data)
    cursors = [connect(stored.data).cursor(), db.cursor()]
    attach((db := duckdb.connect()).cursor(), stored.data)
    gc.collect()
    assert [cursor.execute(query).fetchall() for cursor in cursors] == [[(True,)]] * 2
    with pytest.raises(duckdb.Error, match="Attach it again"):
        db.execute("FROM cratehouse.crates")


def test_an_export_from_a_store_has_the_local_tables(local, stored, tmp_path):
    file = tmp_path / "study.duckdb"
    assert in_process("export", "warehouse", file, "--private", "--data", stored.data).returncode == 0
    exported = Warehouse(file)
    exported.summary = local.summary
    assert exported.tables(without=()) == local.tables(without=())


def test_attach_fetches_too_and_two_warehouses_stay_apart(local, stored, tmp_path):
    other = Stored((tmp_path / "other").as_uri(), tmp_path).load(release("alone"))
    with duckdb.connect() as db:
        attach(db, other.data, "other")
        attach(db, stored.data)
        assert db.cursor().execute("SELECT crate FROM other.versions").fetchall() == [("alone",)]
        for query in ("FROM cratehouse.crates", "FROM resolve('serde')"):
            assert db.cursor().execute(query).fetchall() == local.rows(query.replace("cratehouse.", ""))


def test_attaching_again_shows_the_new_snapshot_and_frees_the_old(bucket):
    with duckdb.connect() as db:
        for count in (1, 2, 3):
            attach(db, bucket.load(*(release(f"crate{number}") for number in range(count))).data)
            assert db.execute("SELECT count(*) FROM versions").fetchall() == [(count,)]
        assert len([*(cache() / "readers").iterdir()]) == 1


def test_only_the_tables_that_a_query_reads_are_fetched_and_only_once(stored, proxy):
    wanted = stored.listed_tables()["tables"]["crates"]
    assert stored.value("SELECT count(*) FROM crates") > 0
    assert fetched_tables(proxy) == wanted
    stored.value("SELECT count(*) FROM crates")
    assert in_process("describe", "--data", stored.data).returncode == 0
    assert [request.path for request in proxy.take() if "/files/" in request.path] == []


def test_after_a_refresh_only_changed_files_come_and_an_open_connection_keeps_its_snapshot(bucket, proxy):
    query = "SELECT (SELECT count(*) FROM versions), (SELECT count(*) FROM advisories)"
    bucket.watch().load(release("app", "1.0.0", dep("lib")), release("lib"))
    with connect(bucket.data) as early:
        assert bucket.rows(query) == [(2, 1)]
        bucket.load(release("app", "1.0.0", dep("lib")), release("lib"), release("new"))
        proxy.take()
        assert bucket.rows(query) == [(3, 1)]
        assert fetched_tables(proxy) == [bucket.file_of("versions")]
        assert early.execute("SELECT count(*) FROM crates").fetchall() == [(2,)]


def test_a_damaged_file_in_the_cache_is_fetched_again(local, stored, proxy):
    stored.rows("FROM crates")
    for file in (cache() / "files").iterdir():
        file.write_bytes(bytes(file.stat().st_size))
    assert stored.rows("FROM crates") == local.rows("FROM crates")


def test_the_cache_keeps_to_its_size_and_takes_nothing_from_a_reader(local, stored, monkeypatch):
    monkeypatch.setenv("CRATEHOUSE_CACHE_SIZE", "20KB")
    with connect(stored.data) as db:
        for _ in range(2):
            assert {name: db.sql(f"FROM {name}").fetchall() for name in local.summary.row_counts} == local.tables(())
            assert 0 < sum(file.stat().st_size for file in (cache() / "files").iterdir()) <= 20_000
    del db
    gc.collect()
    assert [*(cache() / "readers").iterdir()] == []


def test_several_processes_share_a_cache_that_is_too_small_and_a_killed_one_leaves_nothing(local, stored, monkeypatch):
    monkeypatch.setenv("CRATEHOUSE_CACHE_SIZE", "30KB")
    program = """if True:
        import os, sys, cratehouse
        for _ in range(3):
            db = cratehouse.connect(sys.argv[1])
            print([len(db.sql(f"FROM {name}").fetchall()) for name in sys.argv[2:]], flush=True)
        os.kill(os.getpid(), 9)"""
    command = [sys.executable, "-c", program, stored.data, *local.summary.row_counts]
    readers = [subprocess.Popen(command, stdout=subprocess.PIPE, text=True) for _ in range(4)]
    assert {reader.communicate()[0] for reader in readers} == {f"{[*local.summary.row_counts.values()]}\n" * 3}
    assert [*(cache() / "readers").iterdir()]
    stored.rows("FROM crates")
    assert [*(cache() / "readers").iterdir()] == []


def test_a_snapshot_of_another_version_is_used_as_written(local, stored, proxy, monkeypatch):
    expected = local.rows("FROM crates")
    monkeypatch.setattr(manifest, "shipped_fingerprint", lambda: "that of another version")
    assert stored.rows("FROM crates") == expected
    assert len(fetched_tables(proxy)) == 1


def test_an_earlier_format_is_upgraded_once_in_the_cache(local, stored, monkeypatch, caplog):
    queries = ["FROM own", "FROM crates", "FROM events", "FROM resolve('serde')"]
    expected = list(map(local.rows, queries))
    for module in (manifest, reading, derived):
        monkeypatch.setattr(module, "FORMAT_VERSION", module.FORMAT_VERSION + 1)
    caplog.set_level("INFO", "cratehouse")
    assert list(map(stored.rows, queries)) == expected
    assert caplog.text.count("has an earlier format") == 1
    for file in (cache() / "files").glob("*.json"):
        file.unlink()
    assert list(map(stored.rows, queries)) == expected
    assert caplog.text.count("has an earlier format") == 2


@pytest.mark.parametrize(
    ("data", "variables", "message"),
    [
        ("s3://missing/crates", {}, "404 Not Found (NoSuchBucket). Check the name of the bucket"),
        ("s3://bucket/nothing", {}, "There is no warehouse at s3://bucket/nothing."),
        ("ENDPOINT/public/nothing", {}, "There is no warehouse at http://"),
        ("ENDPOINT/bucket/private", {}, "403 Forbidden (AccessDenied). Check your credentials"),
        ("file:///no/such/folder", {}, "No such file or directory"),
        ("s3://bucket/x", {"AWS_ACCESS_KEY_ID": "nobody"}, "403 Forbidden (InvalidAccessKeyId)"),
        ("s3://bucket/x", {"AWS_SESSION_TOKEN": s3_server.SECRET}, "Cannot list s3://bucket/x: 4"),
        ("s3://bucket/x", {"AWS_ENDPOINT_URL": "127.0.0.1:1"}, "must start with https:// or http://"),
    ],
)
@pytest.mark.parametrize(
    "command", [["sql", "SELECT 1"], ["status"], ["audit", "HOME/shop"]], ids=lambda words: words[0]
)
def test_a_store_that_cannot_be_read_gets_a_short_message(local, proxy, monkeypatch, data, variables, message, command):
    for name, value in variables.items():
        monkeypatch.setenv(name, value)
    words = [word.replace("HOME", str(local.data.parent)) for word in command]
    done = in_process(*words, "--data", data.replace("ENDPOINT", proxy.endpoint))
    assert (done.returncode, done.stdout) == (2 if command[0] == "audit" else 1, "")
    [line] = done.stderr.splitlines()
    assert (message in line, len(line) < 200, s3_server.SECRET in line) == (True, True, False)


@pytest.mark.parametrize("suffix", [".parquet", ".json", ".duckdb"])
@pytest.mark.parametrize("problem", ["is missing", "has a wrong checksum"])
def test_a_damaged_file_in_the_store_is_an_error(bucket, suffix, problem):
    bucket.load(release("old"))
    for name in (name for name in bucket.names("files") if name.endswith(suffix)):
        bucket.objects.delete(name) if problem == "is missing" else bucket.objects.put(name, b"PAR1")
    commands = [["sql", "FROM crates"], ["resolve", "old"], ["describe", "dependents"], ["changes"]]
    commands += [["export", "index", bucket.home / "out"], ["report", "-o", bucket.home / "out.html"]]
    for command in [*commands, ["export", "warehouse", bucket.home / "out.duckdb"], ["copy"]]:
        done = in_process(
            *command, *([bucket.data, bucket.home / "copy"] if command == ["copy"] else ["--data", bucket.data])
        )
        assert (done.returncode, done.stdout, f"{suffix} {problem}" in done.stderr) == (1, "", True), done.stderr
        assert "Traceback" not in done.stderr


@pytest.mark.parametrize(
    "change",
    [
        {"file": "../../../../../../escaped.parquet"},
        {"file": "HOME/escaped.parquet"},
        {"sha256": "../../escaped"},
        {"name": "/../../../../../../escaped"},
        {"id": "../../../../escaped"},
    ],
    ids=str,
)
def test_no_name_in_a_store_leads_out_of_the_cache(bucket, tmp_path, change):
    bucket.load(release("old"))
    record = json.loads(bucket.read(name := bucket.names("records")[-2]))
    [snapshot] = record["snapshots"]
    listing = json.loads(bucket.read(f"files/{snapshot['manifest']}.json"))
    [(key, value)] = change.items()
    entry = listing["entries"][0]
    for holder in (snapshot, listing, entry, entry["parts"][0]):
        if key in holder:
            holder[key] = value.replace("HOME", str(tmp_path))
    if key == "name":
        entry["parts"] = []
    snapshot["manifest"] = hashlib.sha256(content := json.dumps(listing).encode()).hexdigest()
    bucket.objects.put(f"files/{snapshot['manifest']}.json", content)
    bucket.objects.put(name, json.dumps(record).encode())
    empty_the_disk()
    for use in (bucket.releases, bucket.build):
        with pytest.raises(CratehouseError, match=r"is not a manifest that Cratehouse wrote|is damaged"):
            use()
    assert [*tmp_path.parent.glob("escaped*"), *tmp_path.rglob("escaped*")] == []
