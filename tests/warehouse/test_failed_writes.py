"""Whichever write fails, a build either publishes or says that it did not."""

import resource
import subprocess
import sys
from contextlib import contextmanager
from itertools import chain, count

import duckdb
import pytest

from advisory_support import advisory, write_advisories
from cratehouse import CratehouseError
from support import cli, in_process, release, write_index


@contextmanager
def limited(limit):
    """Python itself can leave a cut-off bytecode file under a limit."""
    before = resource.getrlimit(resource.RLIMIT_FSIZE)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(sys, "dont_write_bytecode", True)
        resource.setrlimit(resource.RLIMIT_FSIZE, (limit, before[1]))
        try:
            yield
        finally:
            resource.setrlimit(resource.RLIMIT_FSIZE, before)


def shown(warehouse):
    """The number of advisories, of events and of the rows of a history, which plain DuckDB must see too."""
    query = """
        SELECT (SELECT count(*) FROM advisories), (SELECT count(*) FROM events), count(*), count(valid_to)
        FROM crates_history"""
    if not (warehouse.data / "warehouse.duckdb").exists():
        with pytest.raises(CratehouseError, match="There is no warehouse"):
            warehouse.rows(query)
        return None
    with duckdb.connect(warehouse.data / "warehouse.duckdb", read_only=True) as db:
        [plain] = db.execute(query).fetchall()
    assert warehouse.rows(query) == [plain]
    return plain


@pytest.mark.parametrize("earlier_builds", [0, 1, 2], ids=["first build", "first refresh", "later refresh"])
def test_under_each_limit_on_the_size_of_files(warehouse, tmp_path, earlier_builds):
    index, advisories = tmp_path / "index", tmp_path / "advisories"
    warehouse.data.mkdir()
    for number in range(earlier_builds + 1):
        write_index(index, [release("a", f"1.0.{patch}") for patch in range(number + 1)])
        write_advisories(advisories, *(advisory(f"RUSTSEC-2099-000{each}", "a") for each in range(number + 1)))
        if number < earlier_builds:
            warehouse.build(index, advisories=advisories)
    old, new = shown(warehouse), (earlier_builds + 1, earlier_builds) * 2

    # The catalog is the largest file, and DuckDB writes it in blocks of 256 KiB.
    # Each build starts from what the failed one before it left.
    for limit in chain([0, 1_000, 5_000, 40_000], count(150_000, 256 << 10)):
        with limited(limit):
            done = in_process("build", "--direct", index, "--advisories", advisories, "--data", warehouse.data)
        assert list(warehouse.data.glob("warehouse.kept-*")) == []
        if done.returncode == 0:
            break
        assert (done.returncode, done.stdout, shown(warehouse)) == (1, "", old)
        assert f"error: Cannot write {warehouse.data}/" in done.stderr
        assert "File too large" in done.stderr
    assert limit > 150_000
    assert (done.stdout.split()[0], shown(warehouse)) == ("Published", new)


def test_a_result_that_cannot_be_written_is_an_error(sample):
    command = [
        "sh",
        "-c",
        '"$@" > /dev/full',
        "sh",
        *cli("--version").args[:-1],
        "sql",
        "SELECT 1",
        "--data",
        sample.data,
    ]
    done = subprocess.run(command, capture_output=True, text=True)
    assert (done.returncode, done.stderr) == (1, "error: [Errno 28] No space left on device\n")
