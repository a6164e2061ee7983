"""`status --max-age`."""

import shutil
from datetime import UTC, datetime, timedelta

import pytest

from cratehouse import CratehouseError
from cratehouse.warehouse import last_build, locks
from cratehouse.warehouse.layout import DataFolder
from support import in_process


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


def test_the_age_is_that_of_the_last_success_even_if_it_published_nothing(outdated, monkeypatch):
    from cratehouse.querying import health

    class Later:
        now = staticmethod(lambda _: datetime.now(UTC) + timedelta(days=3))

    outdated.build()
    monkeypatch.setattr(health, "datetime", Later)
    code, error = verdict(outdated, "2d")
    assert (code, "No build has succeeded since" in error, verdict(outdated, "4d")[0]) == (1, True, 0)
    monkeypatch.setattr(last_build, "datetime", Later)
    assert not outdated.build().summary.published
    assert verdict(outdated, "2d")[0] == 0
    shutil.rmtree(outdated.data / "state")
    assert [verdict(outdated, age)[0] for age in ("2d", "4d")] == [1, 0]
