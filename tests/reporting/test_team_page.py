"""`report --projects`: what its figures count, and how it looks in a browser."""

from datetime import UTC, datetime, timedelta

import pytest
import time_machine

from advisory_support import advisory, write_advisories
from cratehouse.reporting.outline import read_query
from cratehouse.reporting.page import write_report
from project_support import CRITICAL, manifest, package, project, write_project
from support import Warehouse, dep, release, write_files

pytestmark = pytest.mark.slow

# The feature `std` makes Cargo lock these three, and only the feature `all` builds them.
OPTIONAL = ("idle", "stale", "evil")
FEATURES = {
    "default": ["std"],
    "std": [f"{name}?/std" for name in OPTIONAL],
    "all": [f"dep:{name}" for name in OPTIONAL],
}
RELEASES = [
    release("parent", "1.0.0", *(dep(name, optional=True) for name in OPTIONAL), features=FEATURES),
    *(release(name, version, features={"std": []}) for name in (*OPTIONAL, "weak") for version in ("1.0.0", "1.1.0")),
]
ADVISORIES = [
    advisory("WEAK", "weak", [">= 1.1.0"]),
    advisory("IDLE", "idle", [">= 1.1.0"], cvss=CRITICAL),
    advisory("STALE", "stale", informational="unmaintained"),
    advisory("EVIL", "evil", categories=["malicious"]),
]
START = datetime.now(UTC).replace(hour=12) - timedelta(days=10)
OVERFLOWING = """
    [...document.querySelectorAll("html, main :is(section, div, figure, td)")]
        .filter((box) => box.clientWidth && box.scrollWidth > box.clientWidth + 1)
        .map((box) => box.outerHTML.slice(0, 200))
"""


def write_app(folder, features="[]", idle="1.0.0"):
    body = f'[dependencies]\nweak = "1"\nparent = {{ version = "1", features = {features} }}'
    packages = [package("parent", "1.0.0", *OPTIONAL), package("idle", idle), *map(package, ("stale", "evil", "weak"))]
    lockfile = project("parent", "weak") + "".join(packages)
    return write_files(folder, {"Cargo.toml": manifest(body), "Cargo.lock": lockfile})


def section(warehouse, name):
    return warehouse.rows(read_query("projects", name, None)[1])


def test_findings_in_no_build_are_listed_last_and_not_counted_unless_they_are_malware(warehouse, tmp_path):
    code = write_files(write_app(tmp_path / "code" / "app").parent, {"broken/Cargo.lock": "<<<<<<< HEAD"})
    # The plan moves `idle` for its first advisory, and this one affects the new release too.
    advisories = write_advisories(tmp_path / "db", *ADVISORIES, advisory("LASTING", "idle"))
    warehouse.load(*RELEASES, advisories=advisories, projects=[code])
    assert [row[2:4] for row in section(warehouse, "open_findings")] == [
        ("evil 1.0.0", "unused"),
        ("weak 1.0.0", "normal"),
        ("idle 1.0.0", "unused"),
        ("idle 1.0.0", "unused"),
        ("stale 1.0.0", "unused"),
    ]
    assert section(warehouse, "headline") == [(2, 2, 0, 0, 1, 3)]
    # The project that was never read has no bar of length 0.
    assert section(warehouse, "findings_by_project") == [("app", 0, 0, 2, 0, 0, 0)]
    assert [row[:2] for row in section(warehouse, "common_changes")] == [
        ("cargo update -p weak@1.0.0 --precise 1.1.0", 1)
    ]
    assert [row[1:] for row in section(warehouse, "over_time")] == [(2, 0, 2, 0, 0)]
    assert [row[:3] for row in section(warehouse, "how_far_behind")] == [("app", 2, 0.5)]
    assert [row[:3] for row in section(warehouse, "plans")] == [("app", 1, 1)]
    assert warehouse.rows("SELECT closes, remains FROM project_plans") == [(2, 3)]


def test_over_time_a_finding_counts_while_its_package_is_built(warehouse, tmp_path):
    advisories = write_advisories(tmp_path / "db", *ADVISORIES)
    # On each day: the features of `parent`, the version of `idle`, and then the open vulnerabilities and warnings.
    days = [
        ("[]", "1.0.0", (2, 0)),
        ('["all"]', "1.0.0", (3, 1)),
        ("[]", "1.0.0", (2, 0)),
        ("[]", "1.1.0", (2, 0)),
        ('["all"]', "1.0.0", (3, 1)),
        ("[]", "1.1.0", (2, 0)),
    ]
    for number, (features, idle, totals) in enumerate(days):
        with time_machine.travel(START + timedelta(days=number)):
            warehouse.load(*RELEASES, advisories=advisories, projects=[write_app(tmp_path / "app", features, idle)])
        [(_, vulnerabilities, _, warnings, *_)] = section(warehouse, "headline")
        assert section(warehouse, "over_time")[0][1:3] == (vulnerabilities, warnings) == totals
    changes = [((day - START.date()).days, *counts[2:4]) for day, *counts in section(warehouse, "over_time")]
    assert changes == [(5, 0, 2), (4, 2, 0), (2, 0, 2), (1, 2, 0), (0, 2, 0)]


@pytest.fixture(scope="module")
def page_of_120_findings(tmp_path_factory):
    folder = tmp_path_factory.mktemp("team")
    names = [f"a-crate-with-a-rather-long-name-{number}" for number in range(10)]
    title = "Unbounded allocation while a header is parsed lets a peer exhaust the memory of the server"
    flaws = [advisory(f"RUSTSEC-2099-000{name[-1]}", name, [">= 1.1.0"], title=title, cvss=CRITICAL) for name in names]
    for number in range(12):
        write_project(folder / "code" / "services" / f"payments-gateway-{number}", *(f"{name} 1.0.0" for name in names))
    releases = [release(name, version) for name in names for version in ("1.0.0", "1.1.0")]
    inputs = {"advisories": write_advisories(folder / "db", *flaws), "projects": [folder / "code"]}
    write_report(Warehouse(folder / "data").load(*releases, **inputs).data, None, folder / "team.html", projects=True)
    return (folder / "team.html").as_uri()


@pytest.mark.parametrize("width", [1200, 800, 400])
def test_every_finding_its_fix_and_the_legend_are_in_view(page_of_120_findings, tab, width):
    tab.set_viewport_size({"width": width, "height": 800})
    tab.goto(page_of_120_findings)
    assert tab.evaluate(OVERFLOWING) == []
    findings = tab.locator("section", has=tab.get_by_role("heading", name="Open findings"))
    fixes = findings.locator("td[data-label=fix]:visible")
    assert [text.split()[-2:] for text in fixes.all_inner_texts()] == [["--precise", "1.1.0"]] * 120
    box, last = findings.bounding_box(), fixes.last.bounding_box()
    assert last["y"] + last["height"] <= box["y"] + box["height"]
    # On a wide screen the findings are rows of a table.
    assert findings.locator("thead").is_visible() == (width == 1200)

    chart = tab.get_by_label("Chart: Findings by project").locator("svg:visible")
    for level in ("Critical", "High", "Not scored", "Medium", "Low", "Warnings"):
        label = chart.get_by_text(level, exact=True).bounding_box()
        assert (label["x"] >= 0, label["x"] + label["width"] <= width, label["height"] >= 10) == (True, True, True)


def test_the_rest_of_a_long_table_unfolds(warehouse, tmp_path, tab):
    warehouse.load(release("root", "1.0.0", *(dep(f"d{n}") for n in range(39))), *(release(f"d{n}") for n in range(39)))
    write_report(warehouse.data, "root", tmp_path / "root.html")
    tab.goto((tmp_path / "root.html").as_uri())
    lockfile = tab.locator("section", has=tab.get_by_role("heading", name="Lockfile", exact=True))
    assert lockfile.locator("tbody tr:visible").count() == 30
    lockfile.get_by_label("Show 10 more").check()
    assert lockfile.locator("tbody tr:visible").count() == 40
