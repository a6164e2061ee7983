import os
import subprocess
import sys
import time
from functools import partial

import psutil
import pytest

from cratehouse.common.errors import CratehouseError
from cratehouse.common.processes import in_a_process

CALLER = """
import time
from functools import partial
from cratehouse.common.processes import in_a_process
print("The script runs.", flush=True)
with in_a_process(partial(sum, [1, 2])) as wait:
    print(wait(), flush=True)
with in_a_process(partial(time.sleep, 600)) as wait:
    print("Waiting.", flush=True)
    wait()
"""


def test_a_call_and_a_result_may_be_larger_than_a_pipe():
    with in_a_process(partial(bytes.upper, b"a" * 10**7)) as upper, in_a_process(os.getpid) as pid:
        assert upper() == b"A" * 10**7
        assert pid() != os.getpid()


@pytest.mark.parametrize(("call", "code"), [(partial(int, "text"), 1), (os.abort, -6)])
def test_a_failure_is_an_error(call, code):
    with in_a_process(call) as wait, pytest.raises(CratehouseError, match=f"ended with code {code}"):
        wait()


def test_nothing_is_imported_from_the_current_folder(tmp_path, monkeypatch):
    (tmp_path / "pickle.py").write_text("raise SystemExit(3)")
    monkeypatch.chdir(tmp_path)
    with in_a_process(partial(sum, [1, 2])) as wait:
        assert wait() == 3


def test_the_process_ends_with_the_block():
    before = set(psutil.Process().children())
    with in_a_process(partial(time.sleep, 600)):
        [worker] = set(psutil.Process().children()) - before
    assert not worker.is_running()


def test_a_script_runs_once_and_its_process_ends_when_it_is_killed(tmp_path):
    (tmp_path / "script.py").write_text(CALLER)
    with subprocess.Popen([sys.executable, tmp_path / "script.py"], stdout=subprocess.PIPE, text=True) as caller:
        printed = [caller.stdout.readline() for _ in range(3)]
        [worker] = psutil.Process(caller.pid).children()
        caller.kill()
    assert printed == ["The script runs.\n", "3\n", "Waiting.\n"]
    _, alive = psutil.wait_procs([worker], timeout=20)
    assert all(each.status() == psutil.STATUS_ZOMBIE for each in alive)
