import json
from datetime import UTC, datetime

import pytest

from advisory_support import advisory, write_advisories
from project_support import write_project
from support import Warehouse, dep, in_process, release, write_index

pytestmark = pytest.mark.slow

TITLE = "a | b <script> @everyone \x1b[31m"
OLD, NEW = advisory("OLD", "weak"), advisory("NEW", "lib", title=TITLE)
STEADY = [release("weak"), release("lib"), release("app", "1.0.0", dep("lib")), release("needy", "1.0.0", dep("base"))]
ALREADY = [release("exposed", "1.0.0", dep("weak")), release("broken", "1.0.0", dep("absent"))]
BEFORE = [*STEADY, *ALREADY, release("base"), release("spam")]
# Two crates that are exposed or unresolvable already get new rows in the histories, which are no news.
AFTER = [
    *STEADY,
    *ALREADY,
    release("base", yanked=True),
    release("weak", "1.1.0"),
    release("broken", "1.1.0", dep("absent")),
]


@pytest.fixture(scope="module")
def past(tmp_path_factory):
    """Three builds. The last has another source with the same releases, and the default time covers them all."""
    folder = tmp_path_factory.mktemp("past")
    warehouse, project = Warehouse(folder / "data"), write_project(folder / "shop", "lib 1.0.0")
    warehouse.load(*BEFORE, advisories=write_advisories(folder / "db", OLD), projects=[project])
    write_advisories(folder / "db", OLD, NEW)
    warehouse.load(*AFTER).build(write_index(folder / "mirror", AFTER))
    return warehouse


def changes(warehouse, *arguments):
    done = in_process("changes", "--data", warehouse.data, *arguments)
    assert done.returncode == 0, done.stderr
    return done.stdout


def lists(report):
    return {
        name: [" ".join(str(value) for key, value in row.items() if value and key != "observed_at") for row in rows]
        for name, rows in report.items()
        if name not in ("since", "snapshot", "sources_changed_at", "notes")
    }


def test_each_kind_of_change_is_listed_and_what_was_there_before_is_not(past):
    reason = past.value("SELECT reason_code FROM resolutions WHERE crate = 'needy'")
    assert lists(json.loads(changes(past, "--format", "json"))) == {
        "findings": ["opened shop lib 1.0.0 vulnerability NEW"],
        "advisories": [f"NEW lib vulnerability {TITLE}"],
        "exposed": ["app NEW lib 1.0.0", "lib NEW lib 1.0.0"],
        "unresolvable": [f"needy 1.0.0 {reason}"],
        "deletions": ["spam 1.0.0"],
        "modifications": [],
        "yanks": ["yanked base 1.0.0"],
        "releases": ["broken 1.1.0", "weak 1.1.0"],
    }


def test_a_change_of_sources_is_named_only_if_it_lies_in_the_time(past):
    [changed_at] = json.loads(changes(past, "--format", "json"))["sources_changed_at"]
    report = json.loads(changes(past, "--format", "json", "--since", changed_at))
    assert not any(lists(report).values())
    [note] = report["notes"]
    assert f"from {past.data}-index to {past.data.with_name('mirror')}" in note
    later = changes(past, "--since", f"{datetime.now(UTC).year + 1}-06-01")
    assert ("No change was recorded." in later, "Note" in later) == (True, False)


def test_text_stays_text(past):
    table, markdown = changes(past, "--since", "2h"), changes(past, "--format", "markdown")
    assert "New releases: 2\n" in table
    assert "The sources changed at" in table
    assert "## New advisories: 1\n" in markdown
    assert "a \\| b \\<script\\> @\u200beveryone" in markdown
    assert "\x1b" not in table + markdown


@pytest.mark.parametrize("since", ["yesterday", "1month", "9999999w"])
def test_a_wrong_time_is_refused(past, since):
    done = in_process("changes", "--data", past.data, "--since", since)
    assert (done.returncode, "is no time" in done.stderr) == (2, True)
