"""Ctrl-C and SIGTERM end a command without a traceback, whenever they come."""

import os
import signal
import subprocess
import sys
import time
from itertools import product

import pytest

from support import write_files

SIGNALS = pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM], ids=["Ctrl-C", "SIGTERM"])
ENDLESS = "SELECT sum(hash(range)) AS total FROM range(10000000000000)"


def stopped(arguments, number, cue, pause=0.0, **environment):
    """Sends the signal once a line of standard error ends in `cue`, or starts with it. Returns the rest."""
    command = [sys.executable, "-m", "cratehouse", *arguments]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True, env=os.environ | environment) as process:
        try:
            next(line for line in process.stderr if cue in (line.split()[0], line.split()[-1]))
            time.sleep(pause)
            process.send_signal(number)
            messages = process.communicate(timeout=40)[1]
        finally:
            process.kill()
    assert process.returncode in (-number, 128 + number), messages
    assert "Traceback" not in messages
    return messages


def test_while_libraries_load(outdated):
    for number, module in product([signal.SIGINT, signal.SIGTERM], ["_duckdb", "polars._utils"]):
        stopped(["build", "--direct", "--data", outdated.data], number, module, PYTHONPROFILEIMPORTTIME="1")
    assert outdated.releases() == ["old 1.0.0"]


@SIGNALS
@pytest.mark.parametrize("mode", [["--direct"], []], ids=["direct", "flow"])
def test_during_a_model(outdated, prefect_home, tmp_path, number, mode):
    models = write_files(tmp_path / "models", {"endless.sql": f"CREATE TABLE endless AS {ENDLESS}"})
    messages = stopped(["build", *mode, "--models", models, "--data", outdated.data], number, "findings", pause=1)
    assert messages.endswith("Stopped.\n")
    assert outdated.releases() == ["old 1.0.0"]
    assert not (outdated.data / "parquet/.scratch").exists()
