from collections import Counter
from html.parser import HTMLParser

import pytest

from advisory_support import advisory, write_advisories
from cratehouse import CratehouseError
from cratehouse.reporting.page import write_report
from manual_registry import ADVISORIES, RELEASES, dated
from project_support import write_project
from stored_folder import UNBUILT_ADVISORY, UNBUILT_RELEASES
from support import Warehouse, cli, dep, in_process, release

pytestmark = pytest.mark.slow

MARKUP = "</text></svg><script>alert(1)</script> & $x^{$ \x1b[31m\u202e"
SHOWN = MARKUP.replace("\x1b", r"\x1b").replace("\u202e", r"\u202e")
ODD_NAME = "<img src=x>'\"&"


class Page(HTMLParser):
    """A report as a browser would read it. `texts[section][tag]` lists what those elements hold."""

    def __init__(self, html):
        super().__init__()
        self.html, self.tags, self.attributes = html, Counter(), []
        self.section, self.tag, self.texts = "top", None, {"top": {}}
        self.feed(html)

    def handle_starttag(self, tag, attributes):
        self.tags[tag] += 1
        self.attributes += attributes
        if tag == "footer":
            self.section = "top"
        if tag not in ("code", "a"):
            self.tag = tag
            self.texts[self.section].setdefault(tag, []).append("")

    def handle_endtag(self, tag):
        if tag not in ("code", "a"):
            self.tag = None

    def handle_data(self, data):
        if self.tag == "h2":
            self.section = data
            self.texts[data] = {}
        elif self.tag:
            self.texts[self.section][self.tag][-1] += data

    def rows(self, section):
        cells, width = self.texts[section]["td"], len(self.texts[section]["th"])
        return [tuple(cells[start : start + width]) for start in range(0, len(cells), width)]

    def says(self, section):
        return " ".join(self.texts[section]["p"])

    def headline(self):
        return dict(zip(self.texts["top"]["dt"], self.texts["top"]["dd"], strict=True))


def report(warehouse, crate=None):
    output = warehouse.data.with_name("report.html")
    write_report(warehouse.data, crate, output)
    return Page(output.read_text(encoding="utf-8"))


@pytest.fixture(scope="module")
def rich(tmp_path_factory):
    """Has something for every section."""
    folder = tmp_path_factory.mktemp("rich")
    advisories = write_advisories(folder / "advisory-db", *ADVISORIES)
    later = dated("time", "0.4.0-rc.1", "2024-05-01", dep("libc", "^0.2"), features={"std": []}, yanked=True)
    warehouse = Warehouse(folder / "data").load(*RELEASES, advisories=advisories)
    return warehouse.load(*RELEASES, later, advisories=advisories)


@pytest.fixture(scope="module")
def registry_page(rich):
    return report(rich)


@pytest.fixture(scope="module")
def crate_page(rich):
    return report(rich, "time")


@pytest.fixture(scope="module")
def odd(tmp_path_factory):
    """Markup in every text that an input supplies, and no publish times."""
    folder = tmp_path_factory.mktemp("odd")
    features = {MARKUP: [], "日本語": []}
    return Warehouse(folder / "data").load(
        release("lib", "1.0.0"),
        release("lib", "1.1.0", features=features),
        release(ODD_NAME, "1.0.0", dep("lib", features=list(features))),
        release("user", "1.0.0", dep(ODD_NAME)),
        *(release(f"broken{number:02}", "1.0.0", dep("pulled")) for number in range(17)),
        release("pulled", yanked=True),
        advisories=write_advisories(folder / "advisory-db", advisory("RUSTSEC-2024-0001", "lib", title=MARKUP)),
    )


def test_the_registry_page(registry_page):
    page = registry_page
    assert [page.headline()[name] for name in ("crates", "releases", "yanked releases")] == ["16", "22", "2"]
    assert page.rows("Growth")[0] == ("2024-05-01", "16", "22")
    assert page.rows("Growth")[-1] == ("2019-01-01", "3", "3")
    assert page.rows("Most depended on")[0] == ("serde", "1.0.200", "2", "2")
    assert page.rows("Minimum Rust version") == [("1.63", "1", "50.0%"), ("1.71", "1", "100.0%")]
    assert [row[0] for row in page.rows("Broken by yanks")] == ["cookie"]
    [top] = page.rows("Top advisories")
    assert top == ("RUSTSEC-2020-0071", "time", "vulnerability", "Potential segfault", "1", "1")
    assert ("published", "time", "0.4.0-rc.1") in [row[1:] for row in page.rows("Recent events")]
    assert ("Lockfiles marked unresolvable", "1", "16") in page.rows("Data quality")
    assert page.rows("Month by month")[0] == ("2024-05-01", "0", "1", "1", "1.0", "1.0")
    assert page.rows("Widest reach")[0] == ("libc", "3", "3")
    assert ("rand", "0.8.5", "1", "1", "1,115") in page.rows("Outdated requirements")
    assert [row[:2] for row in page.rows("How far lockfiles lag")] == [("0%", "3"), ("≤20%", "1"), ("≤50%", "2")]
    assert (page.tags["figure"], page.tags["svg"]) == (7, 14)


def test_the_crate_page(crate_page):
    page = crate_page
    assert list(page.headline().values()) == ["0.3.36", "3", "1", "1", "1", "1"]
    assert page.rows("Releases")[0] == ("0.4.0-rc.1", "0.4", "2024-05-01 12:00", "yes", "yes")
    assert {"release", "yanked", "0.1", "0.4"} <= set(page.texts["Releases"]["text"])
    assert page.rows("What changed") == [
        ("0.4.0-rc.1", "dependency added", "libc", "^0.2"),
        ("0.4.0-rc.1", "feature added", "std", ""),
        ("0.3.36", "dependency removed", "libc", "^0.2"),
    ]
    assert page.rows("Dependents by version") == [("0.1", "1", "yes")]
    assert dict(page.rows("Dependents over time"))["2021-01-01"] == "2"
    assert page.rows("Feature use") == [("default", "1", "1", "no")]
    assert page.rows("Who holds users back") == [("tempdir", "0.3.7", "^0.1", "1")]
    assert page.rows("Resolution") == [("0.3.36", "exact", "1")]
    assert page.rows("Lockfile") == [("time", "0.3.36", "0", "yes")]
    assert page.rows("Advisories")[0][3] == "1 of its other releases"
    assert page.rows("The latest upgrade") == [
        ("time", "moved", "0.1.45", "0.3.36", "RUSTSEC-2020-0071"),
        ("libc", "removed", "0.2.150", "", ""),
    ]
    assert page.rows("Time to fix") == [("RUSTSEC-2020-0071", "2", "1", "371")]


def test_the_page_of_a_crate_that_lags(rich):
    page = report(rich, "tempdir")
    assert [row[0] for row in page.rows("Outdated requirements")] == ["rand", "time"]
    assert page.rows("How far its lockfile lags") == [("4", "2", "6.4")]


def test_a_question_that_is_refused_gives_its_reason_and_leaves_the_page_whole(warehouse, tmp_path):
    advisories = write_advisories(tmp_path / "db", advisory("FLAW", "lib", [">= 2.0.0"]))
    warehouse.load(release("lib", "1.0.0", dep("absent")), release("lib", "2.0.0"), advisories=advisories)
    page = report(warehouse, "lib")
    assert "lib 1.0.0 cannot be resolved" in page.says("The latest upgrade")
    assert "no publish times" in page.says("Time to fix")


@pytest.mark.parametrize("name", ["registry_page", "crate_page"])
def test_each_section_shows_public_sql_that_gives_its_rows(rich, request, name):
    page = request.getfixturevalue(name)
    for section in page.texts.keys() - {"top"}:
        [query] = page.texts[section]["pre"]
        assert "internal" not in query
        shown = page.rows(section) if "td" in page.texts[section] else []
        assert len(rich.rows(query)) == len(shown), section


@pytest.mark.parametrize("name", ["registry_page", "crate_page"])
def test_a_page_loads_nothing_and_its_references_are_its_own(request, name):
    page = request.getfixturevalue(name)
    assert not page.tags.keys() & {"script", "link", "img", "image", "iframe"}
    identifiers = [f"#{value}" for key, value in page.attributes if key == "id"]
    assert len(identifiers) == len(set(identifiers))
    references = {value for key, value in page.attributes if key.endswith(("href", "src"))}
    assert references - set(identifiers) == {"https://rustsec.org/advisories/RUSTSEC-2020-0071"}
    assert page.html.count("url(") == page.html.count("url(#")


def test_the_pages_count_what_is_built(warehouse, tmp_path):
    releases = [each | {"rust_version": "1.70"} for each in UNBUILT_RELEASES]
    warehouse.load(*releases, advisories=write_advisories(tmp_path / "db", UNBUILT_ADVISORY))
    assert report(warehouse).rows("Top advisories")[0][-2:] == ("2", "4")
    weak, idle = report(warehouse, "weak"), report(warehouse, "idle")
    assert weak.headline()["built by others"] == "1"
    assert weak.rows("Raising the Rust version") == [("1.70", "1", "1")]
    assert [idle.headline()[f"{kind} packages"] for kind in ("built", "locked")] == ["2", "3"]
    assert [(row[0], row[-1]) for row in idle.rows("Lockfile")] == [("idle", "yes"), ("client", "yes"), ("weak", "no")]


def test_a_section_without_data_says_what_would_supply_it(warehouse):
    warehouse.load(release("lonely"))
    registry, crate = report(warehouse), report(warehouse, "lonely")
    assert "--dump" in registry.says("Growth")
    assert "rust-version" in registry.says("Minimum Rust version")
    assert "--advisories" in registry.says("Top advisories")
    assert "cratehouse build" in registry.says("Recent events")
    assert "version order" in crate.says("Releases")
    assert "--dump" in crate.says("Dependents over time")
    assert "--advisories" in crate.says("Advisories")
    assert all(texts["pre"] for page in (registry, crate) for texts in page.texts.values())


def test_markup_and_escapes_are_shown_as_text(odd):
    registry, lib, named = report(odd), report(odd, "lib"), report(odd, ODD_NAME)
    for page in (registry, lib, named):
        assert not page.tags.keys() & {"script", "img"}
        assert not {"\x1b", "\u202e"} & set(page.html)
    assert registry.rows("Top advisories")[0][3] == SHOWN
    assert ODD_NAME in registry.texts["Most depended on"]["text"]
    assert SHOWN in [row[0] for row in lib.rows("Feature use")]
    assert {SHOWN[:43] + "…", "日本語"} <= set(lib.texts["Feature use"]["text"])
    assert named.texts["top"]["h1"] == [ODD_NAME]
    assert len(odd.rows(named.texts["Releases"]["pre"][0])) == 1
    assert "The first 15 of 17 rows" in registry.says("Broken by yanks")


def test_markup_stays_text_on_the_page_of_the_projects(warehouse, tmp_path):
    advisories = write_advisories(tmp_path / "db", advisory("FLAW", "weak", [">= 1.1.0"], title=MARKUP))
    projects = [write_project(tmp_path / ODD_NAME, "weak 1.0.0")]
    warehouse.load(release("weak"), release("weak", "1.1.0"), advisories=advisories, projects=projects)
    output = tmp_path / "team.html"
    assert in_process("report", "--projects", "-o", output, "--data", warehouse.data).returncode == 0
    page = Page(output.read_text(encoding="utf-8"))
    assert not page.tags.keys() & {"script", "img"}
    cells = [cell for texts in page.texts.values() for cell in texts.get("td", ())]
    assert {ODD_NAME, f"FLAW: {SHOWN}"} <= set(cells)


def test_the_page_of_the_projects_leads_with_the_plan_and_links_advisories(warehouse, tmp_path):
    advisories = write_advisories(tmp_path / "db", advisory("RUSTSEC-2099-0001", "weak", [">= 1.1.0"]))
    projects = [write_project(tmp_path / "app", "weak 1.0.0")]
    warehouse.load(release("weak"), release("weak", "1.1.0"), advisories=advisories, projects=projects)
    output = tmp_path / "team.html"
    assert in_process("report", "--projects", "-o", output, "--data", warehouse.data).returncode == 0
    html = output.read_text(encoding="utf-8")
    assert html.index("The plan") < html.index("Findings by project")
    assert "<span>-p weak@1.0.0</span> <span>--precise 1.1.0</span>" in html
    assert '<a href="https://rustsec.org/advisories/RUSTSEC-2099-0001' in html


def test_placeholder_times_leave_the_charts_drawable(warehouse):
    warehouse.load(
        dated("lib", "1.0.0", "0001-01-01"),
        dated("lib", "1.1.0", "2024-01-01"),
        dated("app", "1.0.0", "9999-12-31", dep("lib")),
    )
    assert report(warehouse).rows("Growth")[0][1:] == ("2", "3")
    assert [report(warehouse, crate).tags["figure"] for crate in ("lib", "app")] == [4, 1]


def test_the_command_writes_the_same_page_each_time(sample, tmp_path):
    done = cli("report", "cubecl-hip", "-o", tmp_path / "first.html", "--data", sample.data)
    assert (done.returncode, done.stdout) == (0, "")
    write_report(sample.data, "cubecl-hip", tmp_path / "second.html")
    page = Page((tmp_path / "first.html").read_text(encoding="utf-8"))
    assert page.html == (tmp_path / "second.html").read_text(encoding="utf-8")
    assert "pre-release" in page.texts["Releases"]["text"]


@pytest.mark.parametrize(
    ("crate", "name", "message"),
    [
        ("cubecl_hip", "page.html", "^The index has no crate named `cubecl_hip`. Did you mean `cubecl-hip`"),
        ("serde", "page.html", "no crate named `serde`"),
        (None, "absent/page.html", "a folder that exists"),
        (None, ".", "the name of a file"),
    ],
)
def test_a_refusal_writes_nothing(sample, tmp_path, crate, name, message):
    with pytest.raises(CratehouseError, match=message):
        write_report(sample.data, crate, tmp_path / name)
    assert list(tmp_path.iterdir()) == []
