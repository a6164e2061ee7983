"""Builds whose `--data` is a URL."""

import hashlib
import json
import os
from datetime import UTC, datetime, timedelta
from pathlib import Path

import duckdb
import polars as pl
import pytest
import time_machine

from bucket_support import Stored, cache, empty_the_disk, fetched_tables
from cratehouse import CratehouseError, connect
from cratehouse.builder.build import recording_failure_to_start
from cratehouse.storage.aws import settings_for_s3
from cratehouse.warehouse.layout import DataFolder
from message_server import SECRET as ADDRESS_SECRET
from registry_server import Registry
from s3_server import KEY, SECRET
from support import GitRegistry, Warehouse, dep, in_process, release, write_files

pytestmark = pytest.mark.slow


def status(warehouse, *more):
    return in_process("status", "--data", warehouse.data, *more)


def test_a_folder_serves_as_a_store(tmp_path):
    stored = Stored((tmp_path / "a store [1]").as_uri(), tmp_path).load(release("old"))
    empty_the_disk()
    stored.load(release("old"), release("new"))
    assert stored.events() == ["published new 1.0.0"]
    # Plain DuckDB needs no extension for a folder.
    with duckdb.connect(tmp_path / "a store [1]" / "warehouse.duckdb", read_only=True) as db:
        assert db.execute("SELECT crate FROM crates ORDER BY crate").fetchall() == [("new",), ("old",)]


def test_runs_on_empty_disks_give_the_tables_and_the_history_of_a_local_folder(bucket, tmp_path):
    registry, local = GitRegistry(tmp_path / "index"), Warehouse(tmp_path / "local")
    models = write_files(tmp_path / "models", {"own.sql": "CREATE TABLE own AS SELECT crate, major FROM versions"})
    first, second = release("app", "1.0.0", dep("lib")), release("lib")
    registry.commit(first, second)
    for warehouse in (bucket, local):
        warehouse.build(registry.url, models=models, memory="2GB")
    for records in ([first, second, release("lib", "1.1.0")], [first, release("lib", yanked=True)]):
        registry.commit(*records)
        empty_the_disk()
        assert bucket.build().tables() == local.build().tables()
    assert bucket.rows("FROM events") == local.rows("FROM events")
    assert bucket.events() == ["published lib 1.1.0", "yanked lib 1.0.0", "deleted lib 1.1.0"]
    history = "SELECT * EXCLUDE (valid_from, valid_to), valid_to IS NULL FROM crates_history ORDER BY ALL"
    assert bucket.rows(history) == local.rows(history)
    assert "--memory 2GB" in status(bucket).stdout


def test_only_new_content_is_uploaded_and_a_warm_build_fetches_no_table(bucket, proxy):
    bucket.load(release("old"))
    before = bucket.names("files")
    proxy.take()
    bucket.load(release("old"), release("new"))
    requests = [*proxy.requests]
    assert fetched_tables(proxy) == []
    uploaded = [request.path.partition("/crates/")[2] for request in requests if request.method == "PUT"]
    assert sorted(name for name in uploaded if name.startswith("files/")) == sorted(
        {*bucket.names("files")} - {*before}
    )
    assert all(hashlib.sha256(bucket.read(name)).hexdigest() == Path(name).stem for name in bucket.names("files"))
    proxy.take()
    assert not bucket.build().summary.published
    about_files = [(request.method, Path(request.path).suffix) for request in proxy.take() if "files" in request.path]
    assert about_files == [("HEAD", ".json"), ("HEAD", ".duckdb")]


def test_other_users_cannot_read_the_cache(bucket):
    bucket.load(release("old")).releases()
    folders = [*cache().glob("builds/*"), cache() / "files", cache() / "readers"]
    assert [folder.stat().st_mode & 0o777 for folder in folders] == [0o700] * 3


def test_a_cache_that_is_behind_or_damaged_fetches_only_what_it_lacks(bucket, proxy, tmp_path, monkeypatch):
    bucket.load(release("old"))
    before = bucket.names("files")
    with monkeypatch.context() as elsewhere:
        elsewhere.setenv("CRATEHOUSE_CACHE", str(tmp_path / "another machine"))
        bucket.load(release("old"), release("new"))
    added = [name for name in bucket.names("files") if name not in before and name.endswith(".parquet")]
    proxy.take()
    bucket.build()
    assert fetched_tables(proxy) == added
    [events] = cache().glob("builds/*/parquet/current/events/*")
    events.write_bytes(bytes(events.stat().st_size))
    bucket.build()
    assert fetched_tables(proxy) == [bucket.file_of("events")]


def test_every_outcome_is_recorded_for_a_monitor_elsewhere(bucket, tmp_path, proxy):
    with pytest.raises(CratehouseError, match=r"No source is named, and s3://bucket/.* remembers none"):
        bucket.build()
    assert "No source is named" in status(bucket).stdout
    with pytest.raises(CratehouseError, match="No build has succeeded"):
        connect(bucket.data)
    with time_machine.travel(datetime.now(UTC) - timedelta(hours=5)):
        bucket.load(release("old"))
    assert "longer than --max-age" in status(bucket, "--max-age", "3h").stderr
    assert not bucket.build().summary.published
    empty_the_disk()
    proxy.take()
    assert status(bucket, "--max-age", "3h").returncode == 0
    assert (fetched_tables(proxy), cache().exists()) == ([], False)
    with pytest.raises(CratehouseError, match="does not exist"):
        bucket.build(tmp_path / "gone")
    done = status(bucket, "--max-age", "3h")
    assert (done.returncode, "The last build failed" in done.stderr, bucket.releases()) == (1, True, ["old 1.0.0"])


def test_a_waiting_message_goes_with_the_next_run_on_an_empty_disk(bucket, inbox):
    bucket.watch().advance(1)
    inbox.is_down = True
    bucket.build()
    assert "Not sent" in status(bucket).stdout
    inbox.is_down = False
    for _ in range(2):
        empty_the_disk()
        bucket.build()
    [message] = inbox.take()
    assert ("FLAW-1-" in message["message"], "Not sent" in status(bucket).stdout) == (True, False)


def test_a_machine_that_is_behind_and_fails_to_start_drops_no_waiting_message(bucket, inbox, tmp_path, monkeypatch):
    bucket.watch().advance(1)
    with monkeypatch.context() as elsewhere:
        elsewhere.setenv("CRATEHOUSE_CACHE", str(tmp_path / "another machine"))
        inbox.is_down = True
        bucket.build()
    inbox.is_down = False
    with pytest.raises(CratehouseError), recording_failure_to_start(DataFolder.at(bucket.data)):
        raise CratehouseError("Prefect does not answer.")
    bucket.build()
    assert [(message["type"], "FLAW-1-" in message["message"]) for message in inbox.take()] == [
        ("failure", False),
        ("warning", True),
    ]


def test_a_store_that_refuses_the_build_is_reported_once(bucket, inbox, monkeypatch):
    bucket.watch().advance(1)
    with monkeypatch.context() as wrong:
        wrong.setenv("AWS_SECRET_ACCESS_KEY", "wrong")
        done = in_process("build", "--direct", "--data", bucket.data)
    assert done.stderr.endswith("403 Forbidden (SignatureDoesNotMatch). Check your credentials, and what they allow.\n")
    [message] = inbox.take()
    assert (f"in {bucket.data}: Cannot list" in message["message"], "FLAW" in message["message"]) == (True, False)
    bucket.build()
    assert [message["title"] for message in inbox.take()] == ["Cratehouse: findings: 1 opened"]


@pytest.mark.parametrize("header", ["if-none-match", "if-match"])
def test_a_store_that_ignores_a_condition_is_refused(bucket, proxy, header):
    def as_if_written(request):
        return 200 if header in request.headers else None

    bucket.load(release("old"))
    before = bucket.names()
    proxy.after = as_if_written
    with pytest.raises(CratehouseError, match="ignores the conditions of a write"):
        bucket.load(release("old"), release("new"))
    assert bucket.names() == before


def test_a_place_that_holds_something_else_is_never_taken_for_empty(bucket, warehouse):
    warehouse.load(release("local"))
    with pytest.raises(CratehouseError, match="Give a data folder as a path"):
        Stored(warehouse.data.as_uri(), bucket.home).load(release("other"))
    assert warehouse.releases() == ["local 1.0.0"]
    with pytest.raises(CratehouseError, match=r"404 Not Found \(NoSuchBucket\)"):
        Stored("s3://missing/crates", bucket.home).load(release("other"))
    bucket.load(release("old"))
    bucket.objects.delete(bucket.names("records"))
    with pytest.raises(CratehouseError, match="has held a warehouse"):
        bucket.load(release("other"))


def test_a_damaged_file_of_the_store_is_made_again_unless_it_is_history(bucket):
    bucket.load(release("old")).load(release("old"), release("new"))
    bucket.objects.put(name := bucket.file_of("crates"), bytes(len(bucket.read(name))))
    assert (status(bucket).returncode, f"{name} has a wrong checksum" in status(bucket, "--verify").stdout) == (0, True)
    empty_the_disk()
    assert bucket.build().summary.published
    assert status(bucket, "--verify").returncode == 0
    bucket.objects.delete(name := bucket.file_of("events"))
    assert f"{name} is missing" in status(bucket).stdout
    empty_the_disk()
    with pytest.raises(CratehouseError, match="cannot be rebuilt"):
        bucket.build()


def test_a_build_that_publishes_restores_from_its_cache_what_the_store_has_lost(bucket):
    bucket.load(release("old")).load(release("old"), release("new"))
    bucket.objects.delete(bucket.file_of("events"))
    assert bucket.build(memory="2GB").events() == ["published new 1.0.0"]


def test_lost_history_goes_on_from_an_earlier_snapshot_of_the_store(bucket):
    bucket.load(release("a")).load(release("a"), release("b")).load(release("a"), release("b"), release("c"))
    assert bucket.summary.row_counts["events"] == 2
    bucket.objects.delete(bucket.file_of("events"))
    empty_the_disk()
    assert bucket.build(accept_history_loss=True).events() == ["published b 1.0.0"]


@pytest.mark.parametrize("kind", ["catalog", "manifest"])
def test_a_build_without_news_restores_a_lost_catalog_or_manifest(bucket, kind):
    [snapshot] = json.loads(bucket.load(release("old")).read("latest.json"))["snapshots"]
    bucket.objects.delete([name for name in bucket.names("files") if snapshot[kind] in name])
    assert not bucket.build().summary.published
    assert bucket.releases() == ["old 1.0.0"]


def test_the_cache_of_the_last_build_repairs_a_store_and_survives_its_emptying(bucket):
    bucket.load(release("old")).load(release("old"), release("new"))
    [folder] = cache().glob("builds/*")
    bucket.objects.delete(bucket.file_of("events"))
    assert in_process("copy", folder, bucket.data).returncode == 0
    assert bucket.events() == ["published new 1.0.0"]
    bucket.objects.delete(bucket.names())
    said = in_process("build", "--direct", "--data", bucket.data).stderr
    [kept] = cache().glob("builds/*.kept-*")
    assert (f"Its last copy is kept as {kept}" in said, in_process("copy", kept, bucket.data).returncode) == (True, 0)
    assert bucket.build().events() == ["published new 1.0.0"]


def test_the_top_follows_when_the_highest_records_were_deleted(bucket):
    records = bucket.load(release("a")).names("records")
    bucket.load(release("a"), release("abandoned"))
    bucket.objects.delete(sorted({*bucket.names("records")} - {*records}))
    bucket.load(release("a"), release("b"))
    assert pl.read_parquet(bucket.read(bucket.file_of("crates")))["crate"].to_list() == ["a", "b"]


def test_no_secret_reaches_the_store_or_the_log(bucket, inbox, monkeypatch):
    monkeypatch.setenv("CRATEHOUSE_REGISTRY_TOKEN", "s3cret-token")
    monkeypatch.setenv("CRATEHOUSE_URL_CREDENTIALS", "{}")
    inbox.is_down = True
    with Registry().hold(release("own")) as registry:
        source = registry.source.replace("://", "://me:s3cret-password@")
        build = ["build", "--direct", "--data", bucket.data]
        log = in_process(*build, source, "--crate", "own").stderr
        log += in_process(*build, "--dump", f"{source.removeprefix('sparse+')}dump?key=s3cret-query").stderr
    assert (bucket.releases(), "Cannot fetch" in log) == (["own 1.0.0"], True)
    assert json.loads(bucket.read("latest.json"))["deliveries"]
    assert all(secret.startswith("s3cret") for secret in (SECRET, ADDRESS_SECRET))
    assert [name for name in bucket.names() if b"s3cret" in bucket.read(name)] == []
    assert "s3cret" not in log + str(bucket.rows("FROM versions, internal.sources, registries"))


def test_credentials_and_the_endpoint_may_come_from_the_files_of_aws(bucket, proxy, tmp_path, monkeypatch):
    bucket.load(release("old"))
    files = {
        "AWS_CONFIG_FILE": f"[profile analyst]\nregion = us-east-1\nendpoint_url = {proxy.endpoint}\n",
        "AWS_SHARED_CREDENTIALS_FILE": f"[analyst]\naws_access_key_id = {KEY}\naws_secret_access_key = {SECRET}\n",
    }
    for name in files:
        monkeypatch.setenv(name, str(write_files(tmp_path, files) / name))
    for name in ("AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY"):
        monkeypatch.delenv(name)
    # If the files were not used, the client would ask for credentials and files here, and find nobody.
    monkeypatch.setenv("AWS_METADATA_ENDPOINT", "http://127.0.0.1:1")
    monkeypatch.setenv("AWS_PROFILE", "analyst")
    assert bucket.releases() == ["old 1.0.0"]
    monkeypatch.delenv("AWS_ENDPOINT_URL")
    assert settings_for_s3({})["endpoint"] == proxy.endpoint
    monkeypatch.setenv("AWS_PROFILE", "nobody")
    with pytest.raises(CratehouseError, match="nobody"):
        settings_for_s3({})


def test_files_and_records_are_deleted_a_day_after_their_last_use(tmp_path):
    def pass_time(**span):
        for file in (tmp_path / "store").rglob("*"):
            os.utime(file, (then := file.stat().st_mtime - timedelta(**span).total_seconds(), then))

    def publish(count):
        stored.load(*(release(f"crate{number}") for number in range(count)))
        return stored.file_of("versions")

    stored = Stored((tmp_path / "store").as_uri(), tmp_path)
    first = publish(1)
    strays = write_files(tmp_path / "store" / "files", {"notes.txt": "", f"{'0' * 64}.parquet": "of a killed build"})
    with connect(stored.data) as reader:
        # The first snapshot is published for a week, and then kept until three more follow.
        pass_time(days=7)
        write_files(strays, {f"{'1' * 64}.parquet": "of a running build"})
        second, _, _ = map(publish, (2, 3, 4))
        assert {"notes.txt", f"{'1' * 64}.parquet"} == {
            file.name for file in strays.iterdir() if file.stat().st_size < 20
        }
        pass_time(hours=23)
        publish(5)
        assert reader.execute("SELECT crate FROM versions").fetchall() == [("crate0",)]
        pass_time(hours=2)
        publish(6)
        assert (first in stored.names(), second in stored.names()) == (False, True)
        with pytest.raises(duckdb.Error, match=r"is missing\. If this connection is more than a day old"):
            reader.execute("FROM crates")
    assert "records/000000000001.json" not in stored.names()
    assert status(stored, "--verify").returncode == 0
    assert len(json.loads(status(stored, "--format", "json").stdout)["earlier_snapshots"]) == 2


def test_keep_applies_to_the_store(bucket):
    for days_ago in (3, 2, 1, 0, 0):
        with time_machine.travel(datetime.now(UTC) - timedelta(days=days_ago)):
            bucket.load(release("crate", f"1.0.{len(bucket.names())}"), keep="30d")
    assert len(json.loads(status(bucket, "--format", "json").stdout)["earlier_snapshots"]) == 4
    with connect(bucket.data, snapshot="1") as db:
        assert db.execute("SELECT version FROM versions").fetchall() == [("1.0.0",)]
