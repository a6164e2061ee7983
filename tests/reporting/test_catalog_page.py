"""`report --catalog`, used in a real browser."""

from datetime import UTC, datetime, timedelta

import duckdb
import pytest
from playwright.sync_api import expect

from advisory_support import advisory, write_advisories
from cratehouse.builder.summary import PartlyFailed
from manual_registry import RELEASES
from project_support import write_project
from support import Warehouse, in_process, write_files

pytestmark = pytest.mark.slow

MARKUP = "</pre></script><img src=x onerror=alert(1)> & $&"
MODELS = {
    "popular.sql": f"""-- One row per well-liked crate. {MARKUP}
-- key: crate
-- column admirers: How many crates are fond of it.
-- warn: admirers > 100
CREATE TABLE popular AS
SELECT crate, dependent_count AS admirers, 1 AS "{MARKUP}" FROM crates WHERE dependent_count > 1""",
    "fans.sql": "CREATE MACRO fans(who) AS TABLE FROM dependents(who) SEMI JOIN popular USING (crate)",
    # Its error quotes a row of a project.
    "faulty.sql": "-- check: project IS NULL\nCREATE TABLE faulty AS SELECT project FROM projects",
}


@pytest.fixture(scope="module")
def built(tmp_path_factory):
    folder = tmp_path_factory.mktemp("catalog")
    warehouse, flaws = Warehouse(folder / "data"), write_advisories(folder / "db", advisory("FLAW", "time"))
    projects, models = [write_project(folder / "secret-shop", "time 0.1.45")], write_files(folder / "models", MODELS)
    with pytest.raises(PartlyFailed, match="secret-shop"):
        warehouse.load(*RELEASES, advisories=flaws, projects=projects, models=models)
    return warehouse


@pytest.fixture(scope="module")
def file(built):
    output = built.data.with_name("catalog.html")
    assert in_process("report", "--catalog", "-o", output, "--data", built.data).returncode == 0
    return output


def title(tab):
    return tab.locator("h1:visible")


def found(tab):
    return tab.locator(".results li a")


def section(tab, heading):
    return tab.locator("article:visible section", has=tab.get_by_role("heading", name=heading))


def test_the_overview_lists_every_public_object_and_loads_nothing(built, file, tab):
    requests = []
    tab.on("request", lambda request: requests.append(request.url))
    tab.clock.set_fixed_time(datetime.now(UTC) + timedelta(days=3, hours=6))
    tab.goto(file.as_uri())
    public = built.column("""
        SELECT view_name FROM duckdb_views() WHERE schema_name = 'main' AND NOT internal
        UNION SELECT function_name FROM duckdb_functions()
        WHERE database_name = current_database() AND schema_name = 'main' AND NOT internal""")
    assert sorted(tab.locator(".overview .objects a").all_inner_texts()) == sorted(public)
    expect(tab.locator(".snapshot")).to_contain_text("3 days ago")
    expect(tab.locator(".overview .trouble")).to_contain_text("The model faulty failed.")
    assert requests == [file.as_uri()]
    assert "secret-shop" not in file.read_text()


def test_the_way_to_connect_from_duckdb_works(file, tab):
    tab.goto(file.as_uri())
    with duckdb.connect() as db:
        assert len(db.execute(tab.locator(".connect pre").last.inner_text()).fetchall()) == 10


@pytest.mark.parametrize(
    ("words", "first"),
    [("reach", "reach"), ("LIBYEARS", "lockfile_lag"), ("fond", "popular"), ("liked crate", "popular")],
)
def test_search_finds_names_columns_and_descriptions(file, tab, words, first):
    tab.goto(file.as_uri())
    tab.get_by_role("searchbox").fill(words)
    expect(found(tab).first).to_have_text(first)
    tab.get_by_role("searchbox").fill(f"{words} nowhere-at-all")
    expect(tab.get_by_role("status")).to_contain_text("No matches")


def test_a_link_opens_one_object_with_all_that_is_known_of_it(file, tab):
    tab.goto(f"{file.as_uri()}#popular")
    expect(title(tab)).to_have_text("popular")
    expect(tab.locator("article:visible .facts")).to_have_text("table 2 rows")
    expect(section(tab, "Columns")).to_contain_text("How many crates are fond of it.")
    expect(section(tab, "Tests").locator("tbody tr")).to_contain_text(["2 failing rows"])
    expect(section(tab, "SQL")).to_contain_text("WHERE dependent_count > 1")
    picture = section(tab, "What it reads")
    expect(picture.get_by_role("list", name="Reads").get_by_role("link")).to_have_text(["crates"])
    picture.get_by_role("list", name="Read by").get_by_role("link", name="fans").click()
    expect(title(tab)).to_have_text("fans")


def test_the_way_back_leads_through_the_search_to_the_overview(file, tab):
    tab.goto(file.as_uri())
    tab.get_by_role("searchbox").press_sequentially("lag")
    found(tab).get_by_text("requirement_lag").click()
    expect(title(tab)).to_have_text("requirement_lag")
    tab.go_back()
    expect(tab.get_by_role("searchbox")).to_have_value("lag")
    expect(found(tab).get_by_text("requirement_lag")).to_be_focused()
    tab.go_back()
    expect(title(tab)).to_have_text("The warehouse")
    tab.goto(f"{file.as_uri()}#reach")
    tab.get_by_role("link", name="Overview").click()
    expect(title(tab)).to_have_text("The warehouse")


def test_the_keyboard_alone_searches_opens_and_returns(file, tab):
    tab.goto(file.as_uri())
    tab.keyboard.type("/lag")
    second = found(tab).nth(1).inner_text()
    for key in ("ArrowDown", "ArrowDown", "ArrowUp", "ArrowDown", "Enter"):
        tab.keyboard.press(key)
    expect(title(tab)).to_have_text(second)
    expect(title(tab)).to_be_focused()
    tab.keyboard.type("/versions\n")
    expect(title(tab)).to_have_text("versions")
    tab.keyboard.press("Escape")
    expect(title(tab)).to_have_text("The warehouse")


def test_markup_in_a_name_a_description_or_a_search_stays_text(file, tab):
    tab.goto(f"{file.as_uri()}#popular")
    for part in (".about >> nth=0", ".columns", ".definition"):
        expect(tab.locator(f"article:visible >> {part}")).to_contain_text(MARKUP)
    tab.get_by_role("searchbox").fill(MARKUP)
    expect(tab.locator(".results")).to_contain_text(f"In the columns: {MARKUP}")
    assert tab.locator("img").count() == 0


@pytest.mark.parametrize("width", [1200, 400])
def test_no_object_is_wider_than_the_screen(file, tab, width):
    tab.set_viewport_size({"width": width, "height": 800})
    tab.goto(file.as_uri())
    too_wide = """async () => {
        const names = [];
        for (const { id } of document.querySelectorAll("article")) {
            location.hash = id;
            await new Promise((shown) => addEventListener("hashchange", shown, { once: true }));
            if (document.documentElement.scrollWidth > innerWidth) names.push(id);
        }
        return names;
    }"""
    assert tab.evaluate(too_wide) == []


def test_a_link_works_without_the_script(file, browser):
    with browser.new_context(java_script_enabled=False) as context:
        (tab := context.new_page()).goto(f"{file.as_uri()}#reach")
        expect(title(tab)).to_have_text("reach")


def test_each_publish_writes_it_into_the_bucket(bucket, tmp_path):
    models = write_files(tmp_path / "models", {"fans.sql": "FROM crates"})
    for count in (3, 4):
        bucket.load(*RELEASES[:count], models=models)
        stored = bucket.objects.get("index.html")
        assert stored.attributes["Content-Type"] == "text/html; charset=utf-8"
        html = bytes(stored.bytes()).decode()
        assert (bucket.summary.snapshot in html, 'id="fans"' in html, str(tmp_path) in html) == (True, True, False)
    assert f"{bucket.data}/warehouse.duckdb" in html
    assert in_process("report", "--catalog", "-o", tmp_path / "page.html", "--data", bucket.data).returncode == 0
    assert (tmp_path / "page.html").read_text() == html


def test_it_takes_no_crate(built, tmp_path):
    done = in_process("report", "time", "--catalog", "-o", tmp_path / "page.html", "--data", built.data)
    assert (done.returncode, "name no crate" in done.stderr) == (2, True)
