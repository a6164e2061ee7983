"""Ctrl-C and SIGTERM end a command without a traceback, whenever they come."""

import os
import signal
import subprocess
import sys
import time
from itertools import product

import pytest

from prefect_api import eventually
from support import write_files

SIGNALS = pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM], ids=["Ctrl-C", "SIGTERM"])
ENDLESS = "SELECT sum(hash(range)) AS total FROM range(10000000000000)"


def stopped(arguments, number, wait, pause=0.0, **environment):
    """Sends the signal once `wait`, which is given the process, has returned. Returns the rest of standard error."""
    command = [sys.executable, "-m", "cratehouse", *arguments]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True, env=os.environ | environment) as process:
        try:
            wait(process)
            time.sleep(pause)
            process.send_signal(number)
            messages = process.communicate(timeout=40)[1]
        finally:
            process.kill()
    assert process.returncode in (-number, 128 + number), messages
    assert "Traceback" not in messages
    return messages


def imported(module):
    """Python reports each import on standard error under PYTHONPROFILEIMPORTTIME."""
    return lambda process: next(line for line in process.stderr if line.split()[-1] == module)


def test_while_libraries_load(outdated):
    for number, module in product([signal.SIGINT, signal.SIGTERM], ["_duckdb", "polars._utils"]):
        stopped(["build", "--direct", "--data", outdated.data], number, imported(module), PYTHONPROFILEIMPORTTIME="1")
    assert outdated.releases() == ["old 1.0.0"]


@SIGNALS
@pytest.mark.parametrize("mode", [["--direct"], []], ids=["direct", "flow"])
def test_during_a_model(outdated, prefect_home, tmp_path, number, mode):
    models = write_files(tmp_path / "models", {"endless.sql": f"CREATE TABLE endless AS {ENDLESS}"})

    def model_has_begun(_process):
        eventually(lambda: list(outdated.data.glob("parquet/.scratch/*/snapshot/endless")))

    messages = stopped(["build", *mode, "--models", models, "--data", outdated.data], number, model_has_begun, pause=1)
    assert messages.endswith("Stopped.\n")
    assert outdated.releases() == ["old 1.0.0"]
    assert not (outdated.data / "parquet/.scratch").exists()
