"""One flaw is one finding, whichever databases know it."""

import json

import pytest

from advisory_support import advisory, affected, osv, write_advisories
from message_server import Inbox
from project_support import CRITICAL, audit_json, findings, run_audit, write_project
from support import Warehouse, release, write_files

RELEASES = [release(name, version) for name in "abc" for version in ("1.0.0", "1.1.0", "1.2.0")]
TITLE = "@everyone [click](https://example.invalid) <b>"
SHARED = osv(
    "GHSA-shared",
    affected("a", "introduced 0", "fixed 1.1.0"),
    affected("b", "introduced 0", "fixed 1.2.0"),
    aliases=["CVE-1"],
    summary=TITLE,
    database_specific={"severity": "LOW"},
)
SCORED = osv("GHSA-scored", affected("c", "introduced 0"), severity=[{"type": "CVSS_V3", "score": CRITICAL}])
RUSTSEC = advisory("RUSTSEC-2099-0001", "c", [">= 1.1.0"], aliases=["GHSA-scored"], informational="unsound")


@pytest.fixture(scope="module")
def both(tmp_path_factory):
    folder = tmp_path_factory.mktemp("flaws")
    databases = [write_files(folder / "osv", dict([SHARED, SCORED])), write_advisories(folder / "rustsec", RUSTSEC)]
    return Warehouse(folder / "data").load(*RELEASES, advisories=databases)


@pytest.fixture
def app(tmp_path):
    return write_project(tmp_path / "app", "a 1.0.0", "b 1.0.0", "c 1.0.0")


def test_each_crate_has_its_own_finding_and_fix(both, app):
    names = ("crate", "advisory", "kind", "score", "severity", "fixed_version")
    assert [tuple(each[name] for name in names) for each in findings(audit_json(both, app))] == [
        ("a", "GHSA-shared", "vulnerability", None, "low", "1.1.0"),
        ("b", "GHSA-shared", "vulnerability", None, "low", "1.2.0"),
        ("c", "RUSTSEC-2099-0001", "unsound", 9.8, "critical", "1.1.0"),
    ]


def test_an_ignore_by_any_id_holds(both, app):
    assert findings(audit_json(both, app, "--ignore", "CVE-1", "--ignore", "GHSA-scored")) == []


def test_a_severity_without_a_score_counts(both, app):
    low, high = (run_audit(both, app, "--severity", level) for level in ("low", "high"))
    assert (low.exit_code, high.exit_code) == (1, 0)
    assert "None" not in low.stdout


def test_a_title_makes_no_link_in_sarif(both, app):
    [run] = json.loads(run_audit(both, app, "--format", "sarif").stdout)["runs"]
    texts = [result["message"]["text"] for result in run["results"] if result["ruleId"] == "GHSA-shared"]
    assert [r"\[click\]" in text for text in texts] == [True, True]
    rule = run["tool"]["driver"]["rules"][0]
    assert (rule["help"]["text"].count("Patched in"), rule["properties"]["security-severity"]) == (2, "0.1")


def test_a_new_database_opens_and_closes_no_known_flaw(warehouse, tmp_path, app, monkeypatch):
    def events():
        return warehouse.column("SELECT concat_ws(' ', event, crate, advisory) FROM project_events")

    records = write_files(tmp_path / "osv", dict([SHARED, SCORED]))
    warehouse.load(*RELEASES, advisories=records, projects=[app])
    opened, first_seen = events(), warehouse.value("SELECT max(first_seen_at) FROM project_findings")
    with Inbox() as inbox:
        monkeypatch.setenv("CRATEHOUSE_NOTIFY", inbox.url)
        warehouse.build(advisories=[records, write_advisories(tmp_path / "rustsec", RUSTSEC)])
        assert (events(), inbox.take()) == (opened, [])

        write_project(app, "a 1.1.0", "b 1.0.0", "c 1.0.0")
        warehouse.build()
        query = "SELECT advisory, first_seen_at FROM project_findings WHERE crate = 'c'"
        assert warehouse.rows(query) == [("RUSTSEC-2099-0001", first_seen)]
        [message] = inbox.take()
        assert message["title"].endswith("findings: 1 closed")
        assert "@\u200beveryone" in message["message"]

    write_project(app, "a 1.1.0", "b 1.0.0", "c 1.1.0")
    warehouse.build()
    assert events() == [*opened, "closed a GHSA-shared", "closed c GHSA-scored"]
