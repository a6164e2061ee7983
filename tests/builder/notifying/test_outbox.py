import signal
import subprocess
import sys

import pytest

from advisory_support import advisory, write_advisories
from cratehouse import CratehouseError
from message_server import SECRET, Inbox
from project_support import CRITICAL, write_project
from support import cli, release, write_index

MARKUP = "<b>bold</b> [link](x) \x1b[31m"
WEAK = advisory("WEAK", "weak", [">= 1.1.0"], cvss=CRITICAL, title=MARKUP)
# Kills its own build before the first call of the named function.
KILLED_BUILD = """
import os, signal, sys
from cratehouse.builder.build import run_build
from cratehouse.builder.options import BuildOptions
def watch(frame, event, _):
    if frame.f_code.co_qualname == sys.argv[2]:
        os.kill(os.getpid(), signal.SIGKILL)
sys.settrace(watch)
run_build(BuildOptions(data=sys.argv[1]))
"""


@pytest.fixture
def inbox(monkeypatch):
    with Inbox() as inbox:
        monkeypatch.setenv("CRATEHOUSE_NOTIFY", inbox.url)
        yield inbox


@pytest.fixture
def watching(warehouse, inbox, tmp_path):
    advisories = write_advisories(tmp_path / "db", advisory("OTHER", "other"))
    projects = [write_project(tmp_path / "app", "weak 1.0.0")]
    return warehouse.load(release("weak"), release("weak", "1.1.0"), advisories=advisories, projects=projects)


def test_one_message_for_a_run_that_opened_or_closed_findings(watching, inbox, tmp_path, monkeypatch):
    assert inbox.take() == []
    monkeypatch.setenv("CRATEHOUSE_NOTIFY", f"{inbox.url} {inbox.url}?format=html")
    write_advisories(tmp_path / "db", WEAK)
    watching.build()
    text, html = inbox.take()
    assert (text["title"], text["type"]) == ("Cratehouse: findings: 1 opened", "warning")
    assert text["message"].splitlines() == [
        "Opened:",
        r"- app: weak 1.0.0 (critical, normal) WEAK <b>bold</b> [link](x) \x1b[31m",
        "  Fix (update): cargo update -p weak@1.0.0 --precise 1.1.0",
    ]
    assert ("&lt;b&gt;bold" in html["message"], "<b>" in html["message"]) == (True, False)
    watching.build()
    assert inbox.take() == []
    write_project(tmp_path / "app", "weak 1.1.0")
    watching.build()
    assert [each["title"] for each in inbox.take()] == ["Cratehouse: findings: 1 closed"] * 2


def test_what_could_not_be_sent_goes_with_the_next_run(watching, inbox, tmp_path, monkeypatch):
    inbox.is_down = True
    write_advisories(tmp_path / "db", WEAK)
    watching.build()
    with pytest.raises(CratehouseError):
        watching.build(tmp_path / "absent")
    inbox.is_down = False
    monkeypatch.setenv("CRATEHOUSE_NOTIFY", inbox.url + "-renewed")
    assert not watching.build().summary.published
    [message] = inbox.take()
    assert (message["title"], message["type"]) == ("Cratehouse: a build failed; findings: 1 opened", "failure")
    assert "absent does not exist" in message["message"]
    watching.build()
    assert inbox.take() == []


@pytest.mark.parametrize("point", ["publish", "prune", "Apprise.notify"])
def test_a_killed_run_loses_neither_the_event_nor_the_message(watching, inbox, tmp_path, point):
    write_advisories(tmp_path / "db", WEAK)
    assert subprocess.run([sys.executable, "-c", KILLED_BUILD, watching.data, point]).returncode == -signal.SIGKILL
    assert watching.build().column("SELECT event FROM project_events") == ["opened"]
    assert len(inbox.take()) == 1


def test_the_address_is_neither_stored_nor_shown(warehouse, tmp_path):
    index = write_index(tmp_path / "index", [release("weak", yanked=True)])
    arguments = [
        "build",
        index,
        "--direct",
        "--data",
        warehouse.data,
        "--projects",
        write_project(tmp_path / "app", "weak 1.0.0"),
    ]
    with Inbox() as inbox:
        inbox.is_down = True
        refused = cli(*arguments, "--notify", inbox.url)
    wrong = cli(*arguments, "--notify", f"nothing://{SECRET}")
    assert (refused.returncode, "could not be sent" in refused.stderr) == (0, True)
    assert (wrong.returncode, "Address 1 of --notify" in wrong.stderr) == (1, True)
    assert SECRET not in refused.stdout + refused.stderr + wrong.stdout + wrong.stderr
    assert not any(SECRET.encode() in file.read_bytes() for file in warehouse.data.rglob("*") if file.is_file())
