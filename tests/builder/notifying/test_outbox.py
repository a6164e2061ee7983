import json
import shutil
import signal
import subprocess
import sys

import pytest

from advisory_support import advisory, write_advisories
from cratehouse import CratehouseError
from message_server import SECRET, Inbox
from project_support import CRITICAL, write_project
from support import cli, in_process, release, write_index

MARKUP = "<b>bold</b> [link](x) \x1b[31m"
WEAK = advisory("WEAK", "weak", [">= 1.1.0"], cvss=CRITICAL, title=MARKUP)
# Kills its own build before the first call of the named function.
KILLED_BUILD = """
import os, signal, sys
from cratehouse.flows import run_build
from cratehouse.builder.options import BuildOptions
def watch(frame, event, _):
    if frame.f_code.co_qualname == sys.argv[2]:
        os.kill(os.getpid(), signal.SIGKILL)
sys.settrace(watch)
run_build(BuildOptions(data=sys.argv[1]))
"""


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
        "Plan:",
        "- app: `cratehouse fix --write` closes 1 of 1 findings",
        "  weak 1.0.0 -> 1.1.0",
        "",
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
    [refusal] = json.loads(in_process("status", "--data", watching.data, "--format", "json").stdout)["refused_messages"]
    assert (refusal["address"], "503" in refusal["cause"]) == ("address 1 (JSON)", True)
    shutil.rmtree(watching.data / "state")
    inbox.is_down = False
    monkeypatch.setenv("CRATEHOUSE_NOTIFY", inbox.url + "-renewed")
    assert not watching.build().summary.published
    [message] = inbox.take()
    assert (message["title"], message["type"]) == ("Cratehouse: a build failed; findings: 1 opened", "failure")
    assert "absent does not exist" in message["message"]
    assert "Not sent" not in in_process("status", "--data", watching.data).stdout
    watching.build()
    assert inbox.take() == []


@pytest.mark.parametrize("point", ["publish", "prune", "Apprise.notify"])
def test_a_killed_run_loses_neither_the_event_nor_the_message(watching, inbox, tmp_path, point):
    write_advisories(tmp_path / "db", WEAK)
    assert subprocess.run([sys.executable, "-c", KILLED_BUILD, watching.data, point]).returncode == -signal.SIGKILL
    assert watching.build().column("SELECT event FROM project_events") == ["opened"]
    [message] = inbox.take()
    assert ("The build was killed" in message["message"]) == (point != "Apprise.notify")


def test_a_long_message_is_cut_to_what_the_service_takes(watching, inbox, tmp_path, monkeypatch):
    flaws = [advisory(f"FLAW-{number}", "weak", title="A long title. " * 25) for number in range(15)]
    write_advisories(tmp_path / "db", *flaws)
    with Inbox() as mattermost:
        # Apprise knows Mattermost's limit, and cannot know that of a plain JSON address.
        inbox.limit, mattermost.limit = 2000, 4000
        monkeypatch.setenv("CRATEHOUSE_NOTIFY", f"{inbox.url} mmost://127.0.0.1:{mattermost.server_port}/token")
        watching.build()
    [plain], [chat] = inbox.take(), mattermost.take()
    assert (plain["title"], mattermost.refused) == ("Cratehouse: findings: 15 opened", 0)
    for text in (plain["message"], chat["text"]):
        assert f"And {15 - text.count('FLAW')} more" in text
        assert "FLAW" in text


def test_a_refused_message_holds_back_no_newer_one(watching, inbox, tmp_path):
    inbox.banned = "WEAK"
    write_advisories(tmp_path / "db", WEAK)
    watching.build()
    with pytest.raises(CratehouseError):
        watching.build(tmp_path / "absent")
    assert [each["title"] for each in inbox.take()] == ["Cratehouse: a build failed"]
    status = in_process("status", "--data", watching.data).stdout
    assert ("A message to address 1 (JSON) has waited" in status, "403" in status) == (True, True)
    inbox.banned = None
    watching.build()
    [late] = inbox.take()
    assert (late["title"], late["message"].startswith("This news has waited")) == (
        "Cratehouse: findings: 1 opened",
        True,
    )


def test_a_name_in_a_message_notifies_nobody(watching, inbox, tmp_path):
    mentions = ["@everyone", "@here", "<@123456789012345678>", "<!channel>", "<users/all>", "@123456789012345678.0.0"]
    write_advisories(tmp_path / "db", advisory("WEAK", "weak", [">= 1.1.0"], title=" ".join(mentions)))
    watching.build()
    [text] = (each["message"] for each in inbox.take())
    assert [each for each in mentions if each in text] == []
    assert " ".join(mentions) in text.replace("\u200b", "")
    assert "cargo update -p weak@1.0.0 " in text


def test_what_cannot_be_read_is_told_once(watching, inbox, tmp_path):
    code = tmp_path / "code"
    for name in ("api", "web"):
        write_project(code / name, "weak 1.1.0")
    watching.build(projects=[code])
    (code / "web" / "Cargo.lock").write_text("<<<<<<< HEAD")
    for _ in range(2):
        with pytest.raises(CratehouseError, match="project web could not be read"):
            watching.build()
    [message] = inbox.take()
    assert (message["title"], message["type"]) == ("Cratehouse: a project could not be read", "warning")

    code.rename(tmp_path / "away")
    for _ in range(2):
        with pytest.raises(CratehouseError, match="code does not exist"):
            watching.build()
    [message] = inbox.take()
    assert (message["type"], message["message"].count("code does not exist")) == ("failure", 1)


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


def test_a_message_that_an_earlier_release_could_not_send_still_arrives(watching, inbox):
    record = watching.data / "notified.json"
    [address] = json.loads(record.read_text())
    record.unlink()
    (watching.data / "state/notified.json").write_text(json.dumps({address: {"events": 0, "failures": ["Long ago."]}}))
    watching.build()
    [message] = inbox.take()
    assert "Long ago." in message["message"]


def test_a_sigterm_that_follows_ctrl_c_waits_until_the_message_is_sent(warehouse, inbox):
    script = """
import signal, sys
from apprise import Apprise
from cratehouse.builder.build import run_locked
from cratehouse.builder.options import BuildOptions
def watch(frame, event, _):
    if frame.f_code is Apprise.notify.__code__:
        signal.raise_signal(signal.SIGTERM)
sys.settrace(watch)
run_locked(lambda _: signal.raise_signal(signal.SIGINT), BuildOptions(data=sys.argv[1]))
"""
    warehouse.load(release("app"))
    ended = subprocess.run([sys.executable, "-c", script, warehouse.data])
    assert ended.returncode == -signal.SIGTERM
    [message] = inbox.take()
    assert "cancelled or stopped" in message["message"]
