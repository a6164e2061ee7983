"""Each output has the findings in one order, and drops only the least severe."""

import json
import re

import pytest

from advisory_support import affected, osv
from cratehouse.audit.output.sarif import MOST_RESULTS
from message_server import Inbox
from project_support import CRITICAL, MEDIUM, package, project, run_audit, write_project
from support import in_process, release, write_files

HIGH = "CVSS:3.1/AV:N/AC:L/PR:N/UI:N/S:U/C:N/I:N/A:H"


def record(id, vector=None, word=None, crate="weak"):
    rating = (
        {"severity": [{"type": "CVSS_V3", "score": vector}]} if vector else {"database_specific": {"severity": word}}
    )
    return osv(id, affected(crate, "introduced 0", "fixed 1.1.0"), **rating)


def test_every_output_has_the_same_order(warehouse, tmp_path, monkeypatch):
    worst_first = [
        record("MAL-1"),
        record("Z-scored", CRITICAL),
        record("Y-word", word="CRITICAL"),
        *(record(f"X-{number:02}", HIGH) for number in range(15)),
        record("C-unrated"),
        record("B-medium", MEDIUM),
        record("A-low", word="LOW"),
    ]
    ids = [name.removesuffix(".json") for name, _ in worst_first]

    def order_in(text):
        return [*dict.fromkeys(re.findall("|".join(ids), text))]

    app, db = write_project(tmp_path / "app", "weak 1.0.0"), write_files(tmp_path / "db", dict(worst_first))
    with Inbox() as inbox:
        monkeypatch.setenv("CRATEHOUSE_NOTIFY", inbox.url)
        warehouse.load(release("weak"), release("weak", "1.1.0"), advisories=db, projects=[app])
        assert order_in(inbox.take()[0]["message"]) == ids[:15]
    for format in ("table", "json", "sarif"):
        assert order_in(run_audit(warehouse, app, "--format", format).stdout) == ids, format
    assert order_in(in_process("fix", app, "--data", warehouse.data).stdout) == ids
    assert warehouse.column("SELECT advisory FROM project_findings") == ids
    in_process("report", "--projects", "-o", tmp_path / "page.html", "--data", warehouse.data)
    assert order_in((tmp_path / "page.html").read_text()) == ids


def test_a_change_has_the_worst_severity_even_if_that_has_no_score(warehouse, tmp_path):
    db = write_files(tmp_path / "db", dict([record("A", MEDIUM), record("B", word="CRITICAL"), record("C")]))
    warehouse.load(
        release("weak"),
        release("weak", "1.1.0"),
        advisories=db,
        projects=[write_project(tmp_path / "app", "weak 1.0.0")],
    )
    assert warehouse.rows("SELECT findings, severity FROM project_changes") == [(3, "critical")]


@pytest.mark.slow
def test_sarif_stays_within_githubs_limit_and_says_what_it_left_out(warehouse, tmp_path):
    warehouse.load(
        release("zzz"), advisories=write_files(tmp_path / "db", dict([record("GHSA-1", word="LOW", crate="zzz")]))
    )
    names = [*(f"unknown{number}" for number in range(260)), "zzz"]
    lockfile = project(*names) + "".join(map(package, names))
    code = write_files(tmp_path / "code", {f"{number}/Cargo.lock": lockfile for number in range(100)})
    [run] = json.loads(run_audit(warehouse, code, "--format", "sarif").stdout)["runs"]
    assert [each["ruleId"] for each in run["results"]] == ["GHSA-1"] * 100 + ["unknown_release"] * (MOST_RESULTS - 100)
    [remark] = run["invocations"][0]["toolExecutionNotifications"]
    assert MOST_RESULTS == 25_000
    assert "the 1,100 least severe findings are left out, of which 0 fail" in remark["message"]["text"]
