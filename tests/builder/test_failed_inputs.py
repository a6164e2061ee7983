"""When remembered advisories or a remembered dump fail, the rest is still refreshed."""

import os
import signal
import socket
import subprocess
import sys

import pytest

from advisory_support import advisory, write_advisories
from cratehouse import CratehouseError
from cratehouse.builder.summary import PartlyFailed
from cratehouse.warehouse.manifest import Manifest
from manual_dump import write_dump
from support import in_process, release, write_files, write_index


def test_the_last_good_tables_stay_and_the_run_fails(warehouse, tmp_path):
    advisories = write_advisories(tmp_path / "advisories", advisory("RUSTSEC-2099-0001", "a"))
    dump = write_dump(tmp_path / "dump.tar.gz")
    warehouse.load(release("a"), advisories=advisories, dump=dump)
    [(good_at, described)] = warehouse.rows("SELECT internal.snapshot_id()[8:], count(*) FROM crate_metadata")

    advisories.rename(tmp_path / "away")
    dump.write_bytes(dump.read_bytes()[:200])
    for patch in (1, 2):
        write_index(tmp_path / "data-index", [release("a", f"1.0.{each}") for each in range(patch + 1)])
        done = in_process("build", "--direct", "--data", warehouse.data)
        assert (done.returncode, done.stdout.split()[0]) == (1, "Published")
        assert "--advisories could not be refreshed" in done.stderr
        assert "--dump could not be refreshed" in done.stderr
        assert warehouse.value("SELECT count(*) FROM affected_versions") == patch + 1
    assert warehouse.value("SELECT count(*) FROM crate_metadata") == described
    failures = Manifest.load(warehouse.data / "parquet/current").failures
    assert [f"{failure.good_at:%Y%m%dT%H%M%SZ}" for failure in failures] == [good_at] * 2
    status = in_process("status", "--data", warehouse.data).stdout
    assert "--advisories could not be refreshed. Its tables are from" in status
    assert "did not succeed" in status

    (tmp_path / "away").rename(advisories)
    write_dump(dump)
    warehouse.build()
    assert "Out of date" not in in_process("status", "--data", warehouse.data).stdout


def test_an_input_that_is_named_for_the_first_time_stops_the_build(outdated, tmp_path):
    with pytest.raises(CratehouseError, match="does not exist"):
        outdated.build(advisories=tmp_path / "absent")
    assert outdated.releases() == ["old 1.0.0"]


def test_an_input_that_has_not_changed_since_it_failed_fails_again(warehouse, tmp_path):
    dump = write_dump(tmp_path / "dump.tar.gz")
    warehouse.load(release("a"), dump=dump)
    dump.write_bytes(dump.read_bytes()[:200])
    for is_news in (True, False):
        with pytest.raises(PartlyFailed, match="--dump could not be refreshed") as raised:
            warehouse.build()
        assert raised.value.summary.published == is_news


@pytest.fixture
def silent_server():
    """It takes connections, and never answers."""
    with socket.create_server(("127.0.0.1", 0)) as server:
        server.settimeout(120)
        yield server


def test_the_inputs_are_fetched_side_by_side_and_a_signal_stops_them_all(outdated, silent_server):
    url = f"http://127.0.0.1:{silent_server.getsockname()[1]}"
    inputs = [f"{url}/index.git", "--advisories", f"{url}/db.git", "--dump", f"{url}/dump.tar.gz", "--projects", url]
    command = [sys.executable, "-m", "cratehouse", "build", "--direct", "--data", outdated.data, *inputs]
    with subprocess.Popen(command, stderr=subprocess.PIPE, env=os.environ | {"no_proxy": "*"}) as build:
        try:
            waiting = [silent_server.accept()[0] for _ in range(4)]
            build.terminate()
            assert build.wait(60) == 128 + signal.SIGTERM
        finally:
            build.kill()
        for connection in waiting:
            connection.close()
    assert outdated.releases() == ["old 1.0.0"]


def test_an_index_that_cannot_be_read_stops_the_other_inputs(outdated, silent_server, tmp_path):
    dump = f"http://127.0.0.1:{silent_server.getsockname()[1]}/dump.tar.gz"
    with pytest.raises(CratehouseError, match=r"Cannot fetch file:.*absent"):
        outdated.build((tmp_path / "absent").as_uri(), dump=dump)


def test_a_lasting_failure_publishes_nothing_even_beside_a_model_that_reads_the_clock(warehouse, tmp_path):
    files = {"broken.sql": "SELECT absent FROM crates", "clock.sql": "CREATE TABLE clock AS SELECT random() AS n"}
    options = {"models": write_files(tmp_path / "models", files), "projects": [tmp_path / "absent"]}
    for is_news in (True, False):
        with pytest.raises(PartlyFailed) as raised:
            warehouse.load(release("a"), **options)
        summary = raised.value.summary
        assert (summary.published, {*summary.failures}) == (is_news, {"model broken", f"--projects {tmp_path}/absent"})
