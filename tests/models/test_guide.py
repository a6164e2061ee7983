"""`docs/models.md` is followed from its empty folder to its chart."""

import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

from advisory_support import advisory, write_advisories
from cratehouse.builder.summary import PartlyFailed
from cratehouse.resolution.sql.calls import Calls
from manual_registry import ADVISORIES, RELEASES
from project_support import write_project
from support import ROOT, Warehouse, dep, release, write_files

GUIDE = (ROOT / "docs" / "models.md").read_text(encoding="utf-8")
EXAMPLE = ROOT / "docs" / "example_models"
FILES = dict(re.findall(r"^```\w+ file=(\S+)\n(.*?)^```", GUIDE, re.MULTILINE | re.DOTALL))
AT_A_TIME, FIRST_SIZES = FILES.pop("at_a_time.sql"), FILES.pop("first_sizes.sql")


def blocks(language):
    return re.findall(rf"^```{language}\n(.*?)^```", GUIDE, re.MULTILINE | re.DOTALL)


def test_the_guide_shows_the_example_folder():
    assert {str(file.relative_to(EXAMPLE)): file.read_text() for file in EXAMPLE.rglob("*.*")} == FILES


def test_from_an_empty_folder_to_a_chart(warehouse, tmp_path):
    def run(*command):
        path = os.pathsep.join([str(Path(sys.executable).parent), os.environ["PATH"]])
        done = subprocess.run(command, cwd=tmp_path, env=os.environ | {"PATH": path}, capture_output=True, text=True)
        assert done.returncode == 0, done.stderr
        return done.stdout

    write_project(tmp_path / "projects" / "shop", "time 0.1.0")
    write_project(tmp_path / "projects" / "billing")
    advisories = write_advisories(tmp_path / "advisories", advisory("RUSTSEC-2099-0001", "time"))
    records = release("time", "0.1.0"), release("openssl-sys")
    warehouse.load(*records, advisories=advisories, projects=[tmp_path / "projects"])

    write_files(tmp_path / "models", FILES)
    preview, build = blocks("sh")
    assert "Checkout" in run("sh", "-ec", preview)
    run("sh", "-ec", build)
    run(sys.executable, "-c", *blocks("python"))
    assert (tmp_path / "findings.png").read_bytes().startswith(b"\x89PNG")
    assert warehouse.rows("SELECT DISTINCT team, open_count FROM team_findings_by_day ORDER BY team") == [
        ("Checkout", 1),
        ("Payments", 0),
    ]

    write_project(tmp_path / "projects" / "shop", "openssl-sys 1.0.0")
    with pytest.raises(PartlyFailed, match=r"`banned_crates`.*project = shop, crate = openssl-sys"):
        warehouse.build()
    assert warehouse.rows("FROM test_results WHERE failing_rows > 0") == [
        ("banned_crates", "project_packages", "error", 1)
    ]
    series = "SELECT open_count FROM team_findings_history WHERE team = 'Checkout' ORDER BY valid_from"
    assert warehouse.column(series) == [1, 0]
    assert [len(warehouse.rows(AT_A_TIME, {"time": time})) for time in ("2001-01-01", "2999-01-01")] == [0, 2]


def test_each_release_is_resolved_once_and_keeps_the_size_that_it_had_then(warehouse, tmp_path, monkeypatch):
    asked, answer = [], Calls.answer

    def noting(calls, macro, arguments):
        asked.extend(f"{name} {version}" for name, version in zip(*arguments[:2], strict=True))
        return answer(calls, macro, arguments)

    def resolved_by_a_build(*records):
        asked.clear()
        warehouse.load(*records, models=tmp_path / "models")
        return sorted(asked)

    monkeypatch.setattr(Calls, "answer", noting)
    write_files(tmp_path / "models", {"first_sizes.sql": FIRST_SIZES})
    first = release("app", "1.0.0", dep("lib")), release("lib"), release("broken", "1.0.0", dep("absent"))
    later = release("lib", "1.1.0", dep("more")), release("more")
    assert resolved_by_a_build(*first) == ["app 1.0.0", "broken 1.0.0", "lib 1.0.0"]
    assert resolved_by_a_build(*first, *later) == ["lib 1.1.0", "more 1.0.0"]
    assert resolved_by_a_build(*first[:2], *later) == []
    assert warehouse.rows("SELECT crate, version, package_count, status FROM first_sizes ORDER BY ALL") == [
        ("app", "1.0.0", 2, "exact"),
        ("broken", "1.0.0", 1, "unresolvable"),
        ("lib", "1.0.0", 1, "exact"),
        ("lib", "1.1.0", 2, "exact"),
        ("more", "1.0.0", 1, "exact"),
    ]
    assert warehouse.value("SELECT count(*) FROM resolve('app')") == 3


@pytest.fixture(scope="module")
def cookbook(tmp_path_factory):
    advisories = write_advisories(tmp_path_factory.mktemp("advisories"), *ADVISORIES)
    warehouse = Warehouse(tmp_path_factory.mktemp("cookbook") / "data").load(*RELEASES, advisories=advisories)
    text = (ROOT / "docs" / "cookbook.md").read_text(encoding="utf-8")
    return lambda title: warehouse.rows(re.search(rf"### {title}.*?```sql\n(.*?)```", text, re.DOTALL)[1])


@pytest.mark.slow
def test_the_cookbooks_answers(cookbook):
    # chrono 0.4.19 and tempdir need time 0.1. One release is yanked, and another needs that one.
    assert cookbook("What share of all releases") == [(len(RELEASES) - 2, 2, round(2 / (len(RELEASES) - 2), 3))]
    # reqwest came out in March.
    assert [count for _, count in cookbook("How have its transitive dependents grown")] == [2, 2, 2, 3, 3, 3]
    assert cookbook("How many days do dependents take") == [("chrono", 371), ("tempdir", None)]
