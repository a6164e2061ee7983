"""`status --max-age`."""

import os
import shutil
import subprocess
from contextlib import suppress
from datetime import UTC, datetime, timedelta
from itertools import count

import pytest

from cratehouse import CratehouseError
from cratehouse.warehouse import last_build, locks
from cratehouse.warehouse.layout import DataFolder
from support import Warehouse, in_process, release, write_index


def verdict(warehouse, age):
    done = in_process("status", "--data", warehouse.data, "--max-age", age)
    return done.returncode, done.stderr


def test_a_failed_or_killed_build_fails_and_a_running_one_does_not(outdated, tmp_path):
    data = DataFolder(outdated.data)
    with pytest.raises(CratehouseError):
        outdated.build(tmp_path / "absent")
    with locks.writer_lock(data), last_build.recorded(data):
        code, error = verdict(outdated, "1w")
        assert (code, "absent does not exist" in error) == (1, True)
    assert verdict(outdated, "1w") == (0, "")
    with last_build.recorded(data):
        with locks.writer_lock(data):
            assert verdict(outdated, "1w") == (0, "")
        code, error = verdict(outdated, "1w")
        assert (code, "killed" in error) == (1, True)
    assert verdict(outdated, "soon")[0] == 2


def test_the_age_is_that_of_the_last_success_even_if_it_published_nothing(outdated, time_machine):
    outdated.build()
    time_machine.move_to(datetime.now(UTC) + timedelta(days=3))
    code, error = verdict(outdated, "2d")
    assert (code, "No build has succeeded since" in error, verdict(outdated, "4d")[0]) == (1, True, 0)
    assert not outdated.build().summary.published
    assert verdict(outdated, "2d")[0] == 0
    shutil.rmtree(outdated.data / "state")
    assert [verdict(outdated, age)[0] for age in ("2d", "4d")] == [1, 0]


def test_a_build_that_published_nothing_under_a_clock_that_was_ahead_is_no_success(outdated, time_machine):
    now = datetime.now(UTC)
    outdated.build()
    time_machine.move_to(now + timedelta(days=365))
    assert not outdated.build().summary.published
    time_machine.move_to(now + timedelta(minutes=1))
    code, error = verdict(outdated, "1w")
    assert (code, "in the future" in error) == (1, True)
    outdated.build()
    assert verdict(outdated, "1w") == (0, "")


@pytest.mark.parametrize("options", ["size=64m", "nr_inodes=2000"], ids=["no space", "no inodes"])
def test_a_build_on_a_full_disk_fails_the_monitor(tmp_path, options):
    (disk := tmp_path / "disk").mkdir()
    if os.geteuid() or subprocess.run(["mount", "-t", "tmpfs", "-o", options, "tmpfs", disk]).returncode:
        pytest.skip("mounting is not allowed")
    try:
        warehouse = Warehouse(disk / "data").build(write_index(tmp_path / "index", [release("old")]))
        write_index(tmp_path / "index", [release("old"), release("new")])
        with suppress(OSError):
            for number in count():
                (disk / f"filler-{number}").write_bytes(bytes(1 << 20 if "size" in options else 0))
        for _ in range(2):
            with pytest.raises(CratehouseError, match="disk is full"):
                warehouse.build()
            code, error = verdict(warehouse, "1w")
            assert (code, "disk is full" in error) == (1, True)
        for filler in disk.glob("filler-*"):
            filler.unlink()
        warehouse.build()
        assert verdict(warehouse, "1w") == (0, "")
    finally:
        subprocess.run(["umount", "--lazy", disk], check=True)
