"""Whatever happens to a build at any of its writes, the store holds a whole snapshot and the next build goes on."""

import json
import os
import subprocess
import sys
import threading
from collections import Counter

import duckdb
import polars as pl
import pytest

from bucket_support import empty_the_disk
from cratehouse import CratehouseError
from cratehouse.storage import writing
from s3_server import HANG_UP
from support import Warehouse, in_process

REFUSED, UNAVAILABLE = 403, 503


def start_build(bucket, cache):
    command = [sys.executable, "-m", "cratehouse", "build", "--direct", "--data", bucket.data]
    environment = os.environ | {"CRATEHOUSE_CACHE": str(bucket.home / cache)}
    return subprocess.Popen(command, env=environment, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True)


def is_upload(request):
    return request.is_write and "/files/" in request.path


def is_after_the_uploads(request):
    return request.is_write and not is_upload(request) and not request.path.endswith("/probe")


def published(step):
    return [f"published new{number} 1.0.0" for number in range(1, step + 1)]


def mentions(inbox):
    """How often each advisory was sent."""
    words = " ".join(message["message"] for message in inbox.messages).split()
    return Counter(word for word in words if word.startswith("FLAW-"))


def shown_at_the_top(bucket):
    """The crates of the snapshot that the list of files names, and the id of the snapshot in the catalog."""
    (copy := bucket.home / "top.duckdb").write_bytes(bucket.read("warehouse.duckdb"))
    with duckdb.connect(copy, read_only=True) as db:
        [(snapshot,)] = db.execute("SELECT internal.snapshot_id()").fetchall()
    return pl.read_parquet(bucket.read(bucket.file_of("crates"))).height, snapshot


class Fault:
    """From one write of a build on, strikes each of its requests."""

    def __init__(self, kind, number, strike):
        self.kind, self.left, self.strike, self.first = kind, number, strike, None
        self.lock = threading.Lock()

    def __call__(self, request):
        with self.lock:
            self.left -= self.kind(request)
            if self.left < 0:
                self.first = self.first or request
                return self.strike()
        return None


@pytest.mark.parametrize("how", ["killed", "refused"])
@pytest.mark.parametrize("when", ["before", "after"])
def test_a_build_that_is_struck_at_any_write(bucket, proxy, inbox, monkeypatch, how, when):
    """`after` means that the store has carried the write out, and the build never learns of it."""
    monkeypatch.setattr(writing, "BUSY_SECONDS", 0.2)
    bucket.watch().advance(1)
    bucket.build().advance(step := 2)
    proxy.take()
    bucket.build()
    uploads, later = (sum(map(kind, proxy.requests)) for kind in (is_upload, is_after_the_uploads))
    assert (uploads > 10, later) == (True, 10)
    points = [(is_upload, number) for number in (0, uploads // 2, uploads - 1)]
    seen, repeated = set(), []
    for kind, number in points + [(is_after_the_uploads, number) for number in range(later)]:
        bucket.advance(step := step + 1)
        if how == "killed":
            build = start_build(bucket, "cache")
            fault = Fault(kind, number, lambda build=build: build.kill() or REFUSED)
        else:
            fault = Fault(kind, number, lambda: REFUSED)
        # Once it has struck, no further request reaches the store.
        proxy.before = fault if when == "before" else lambda request, fault=fault: fault.first and REFUSED
        proxy.after = fault if when == "after" else lambda request: None
        if how == "killed":
            build.communicate()
        else:
            done = in_process("build", "--direct", "--data", bucket.data)
            assert "403 Forbidden" in done.stderr
        proxy.be_honest()
        assert fault.first, (kind, number)

        events, was_sent = bucket.events(), mentions(inbox)[f"FLAW-{step}-"]
        assert events in (published(step - 1), published(step))
        assert len(bucket.releases()) == bucket.value("SELECT count(*) FROM project_findings") + 1 == len(events) + 1
        assert shown_at_the_top(bucket)[0] in (step, len(events) + 1)
        assert was_sent <= (len(events) == step)
        seen.add(len(events) - step)
        # A build that is struck after it has sent a message cannot record that.
        repeated += [step] if was_sent and not any(told["events"] == step for told in last_deliveries(bucket)) else []

        if step % 2:
            empty_the_disk()
        assert bucket.build().events() == published(step)
        assert shown_at_the_top(bucket) == (step + 1, bucket.summary.snapshot)
    assert (seen, len(repeated)) == ({-1, 0}, int(when == "before"))
    assert mentions(inbox) == {f"FLAW-{number}-": 1 + (number in repeated) for number in range(1, step + 1)}
    assert in_process("status", "--verify", "--max-age", "1h", "--data", bucket.data).returncode == 0


def last_deliveries(bucket):
    return json.loads(bucket.read(bucket.names("records")[-2]))["deliveries"].values()


@pytest.mark.parametrize("fault", [UNAVAILABLE, HANG_UP])
@pytest.mark.parametrize("when", ["before", "after"])
def test_a_passing_fault_at_every_write_is_overcome(bucket, proxy, inbox, when, fault):
    def every_other_attempt(request):
        if request.is_write and not (is_upload(request) and len(attempts) > 1):
            attempts[request.path] += 1
            return fault if attempts[request.path] % 2 else None
        return None

    bucket.watch().advance(1)
    attempts = Counter()
    setattr(proxy, when, every_other_attempt)
    bucket.build()
    proxy.be_honest()
    assert (bucket.events(), mentions(inbox)) == (published(1), {"FLAW-1-": 1})
    assert shown_at_the_top(bucket) == (2, bucket.summary.snapshot)


def test_twenty_races_of_two_builds_lose_nothing(bucket, proxy, inbox):
    def meet_at_the_commit(request):
        if is_after_the_uploads(request) and not met.is_set():
            both.wait(120)
            met.set()

    bucket.watch()
    for step in range(1, 21):
        bucket.advance(step)
        met, both = threading.Event(), threading.Barrier(2)
        # Half of the races are left to chance.
        proxy.before = meet_at_the_commit if step % 2 else lambda request: None
        builds = [start_build(bucket, cache) for cache in ("one", "other")]
        outcomes = sorted((*reversed(build.communicate()), build.returncode) for build in builds)
        winners = [out for _, out, code in outcomes if code == 0]
        assert sum("Published snapshot" in out for out in winners) == 1, outcomes
        assert len(winners) == 1 or step % 2 == 0
        for error, _, code in outcomes:
            assert code == 0 or error.splitlines()[-1].startswith("error: Another build has written to"), error
        assert (bucket.events(), shown_at_the_top(bucket)[0]) == (published(step), step + 1)
    assert mentions(inbox) == {f"FLAW-{step}-": 1 for step in range(1, 21)}
    assert len(inbox.messages) == 20
    assert in_process("status", "--verify", "--max-age", "1h", "--data", bucket.data).returncode == 0


def overtaken_at(bucket, proxy, is_the_moment, meanwhile):
    """Runs a build, and holds back one of its requests while `meanwhile` runs. Returns its exit code and its log."""
    arrived, resumed = threading.Event(), threading.Event()

    def hold(request):
        if is_the_moment(request) and not arrived.is_set():
            arrived.set()
            resumed.wait(120)

    proxy.before = hold
    slow = start_build(bucket, "slow")
    try:
        assert arrived.wait(120)
        meanwhile()
    finally:
        resumed.set()
    return slow.communicate()[1], slow.returncode


@pytest.mark.parametrize("name", ["warehouse.duckdb", "tables.json", "index.html", "latest.json"])
def test_a_slow_build_never_leaves_an_older_snapshot_at_the_top(bucket, proxy, inbox, name):
    def publish_again():
        bucket.advance(2)
        bucket.build()

    bucket.watch().advance(1)
    log, code = overtaken_at(
        bucket, proxy, lambda request: request.is_write and request.path.endswith(name), publish_again
    )
    assert code == 0, log
    assert shown_at_the_top(bucket) == (3, bucket.summary.snapshot)
    assert json.loads(bucket.read("latest.json"))["snapshots"][-1]["id"] == bucket.summary.snapshot
    assert bucket.summary.snapshot in bucket.read("index.html").decode()
    assert mentions(inbox) == {"FLAW-1-": 1, "FLAW-2-": 1}


def test_a_build_waits_for_one_that_is_sending_a_message(bucket, proxy, inbox):
    def is_about_to_record_the_message(request):
        return bool(inbox.messages) and is_after_the_uploads(request)

    def start_another():
        others.append(other := start_build(bucket, "other"))
        assert "Another build is sending a message" in other.stderr.readline()

    bucket.watch().advance(1)
    others = []
    assert overtaken_at(bucket, proxy, is_about_to_record_the_message, start_another)[1] == 0
    assert "Nothing changed" in others[0].communicate()[0]
    assert mentions(inbox) == {"FLAW-1-": 1}


def test_a_build_that_is_slower_than_the_records_last_cannot_commit(bucket, proxy):
    def publish_twice_and_forget():
        for step in (2, 3):
            bucket.advance(step)
            bucket.build()
        bucket.objects.delete(bucket.names("records")[:-2])

    bucket.watch().advance(1)
    log, code = overtaken_at(bucket, proxy, is_upload, publish_twice_and_forget)
    assert (code, "Another build has written" in log, bucket.events()) == (1, True, published(3))


def test_a_failed_upload_is_recorded_and_its_findings_are_not_sent(bucket, proxy, inbox):
    bucket.watch().advance(1)
    proxy.before = lambda request: REFUSED if is_upload(request) else None
    with pytest.raises(CratehouseError, match=r"Cannot write to .*403"):
        bucket.build()
    proxy.be_honest()
    assert ([message["type"] for message in inbox.messages], mentions(inbox)) == (["failure"], {})
    assert "Cannot write to" in in_process("status", "--max-age", "1h", "--data", bucket.data).stderr
    assert (Warehouse(bucket.data).build().events(), mentions(inbox)) == (published(1), {"FLAW-1-": 1})
