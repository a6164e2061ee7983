"""The commands of "Watch your projects" are run as the manual prints them."""

import json
import os
import re
import subprocess
import sys
from pathlib import Path

import psutil
import pytest

from advisory_support import advisory, write_advisories
from manual_registry import ADVISORIES, RELEASES
from message_server import SECRET, Inbox
from prefect_api import eventually
from project_support import manifest, package, project
from serve_support import stop
from support import ROOT, Warehouse, git, write_files, write_index

GUIDE = (ROOT / "docs" / "projects.md").read_text(encoding="utf-8")
# The first block names the real inputs, and `environment` stands in for it.
_, BUILD, LOOK, SERVE, CI = re.findall(r"^```sh\n(.*?)^```", GUIDE, re.MULTILINE | re.DOTALL)


def commit(repository):
    git(repository, "init", "-b", "main")
    git(repository, "add", "--all")
    git(repository, "commit", "-m", "Update")
    return repository.as_uri()


@pytest.fixture
def inbox():
    with Inbox() as inbox:
        yield inbox


@pytest.fixture
def environment(tmp_path, inbox, api):
    lockfile = project("chrono") + package("chrono", "0.4.19", "time") + package("time", "0.1.45", "libc")
    shop = {
        "Cargo.toml": manifest('[dependencies]\nchrono = "0.4"'),
        "Cargo.lock": lockfile + package("libc", "0.2.150"),
    }
    return os.environ | {
        "PATH": os.pathsep.join([str(Path(sys.executable).parent), os.environ["PATH"]]),
        "INDEX": str(write_index(tmp_path / "index", RELEASES)),
        "ADVISORIES": commit(write_advisories(tmp_path / "advisory-db", *ADVISORIES)),
        "PROJECTS": str(write_files(tmp_path / "code" / "shop", shop).parent),
        "CRATEHOUSE_NOTIFY": inbox.url,
    }


def test_from_an_empty_folder_to_the_first_message_and_the_next(tmp_path, environment, inbox, api, stored):
    def run(block):
        return subprocess.run(["sh", "-ec", block], cwd=tmp_path, env=environment, capture_output=True, text=True)

    def completed():
        return [run for run in api.runs(warehouse.data) if run["state_type"] == "COMPLETED"]

    warehouse = Warehouse(tmp_path / "data")
    built = run(BUILD)
    assert built.returncode == 0, built.stderr
    [message] = inbox.take()
    assert f"```text\n{message['title']}\n\n{message['message']}\n```" in GUIDE
    artifacts = api.find("artifacts", flow_runs={"id": {"any_": [completed()[0]["id"]]}})
    [findings] = (json.loads(each["data"]) for each in artifacts if each["key"] == "cratehouse-findings")
    assert [(row["project"], row["advisory"]) for row in findings] == [("shop", "RUSTSEC-2020-0071")]

    assert "cargo update -p chrono@0.4.19" in run(LOOK).stdout
    assert "RUSTSEC-2020-0071" in (tmp_path / "team.html").read_text(encoding="utf-8")
    assert run(CI).returncode == 1
    [result] = json.loads((tmp_path / "audit.sarif").read_text(encoding="utf-8"))["runs"][0]["results"]
    assert result["ruleId"] == "RUSTSEC-2020-0071"

    commit(write_advisories(tmp_path / "advisory-db", *ADVISORIES, advisory("RUSTSEC-2099-0001", "libc")))
    with psutil.Popen(["sh", "-c", f"exec {SERVE}"], cwd=tmp_path, env=environment) as service:
        eventually(lambda: len(completed()) == 2)
        stop(service, service.terminate)
    assert [each["title"] for each in inbox.take()] == ["Cratehouse: findings: 1 opened"]
    assert SECRET.encode() not in stored()
