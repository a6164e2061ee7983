from datetime import datetime

import pytest

from advisory_support import advisory, write_advisories
from support import Warehouse, dep, release

RELEASES = [
    release("weak", "0.1.0"),
    release("weak", "0.1.1", yanked=True),
    release("weak", "0.2.0-rc"),
    release("weak", "0.2.0"),
    release("weak", "0.3.0"),
    release("old", "1.0.0", dep("weak", "^0.1")),
    release("renamer", "1.0.0", dep("other", "^0.1.0", package="weak", kind="build")),
    release("gated", "1.0.0", dep("weak", "^0.1", optional=True)),
    release("current", "1.0.0", dep("weak", "^0.3"), dep("weak", "^0.1", kind="dev")),
    release("app", "1.0.0", dep("old"), dep("renamer"), dep("gated"), dep("current")),
    release("opener", "1.0.0", dep("gated", features=["weak"])),
    release("regressed", "1.0.0"),
    release("regressed", "1.1.0"),
    release("regressed", "2.0.0-alpha"),
    release("loose", "1.0.0", dep("regressed", "^1")),
    release("tight", "1.0.0", dep("regressed", "^1.1")),
]
ADVISORIES = [
    advisory("WEAK", "weak", ["= 0.1.1", ">= 0.2.0-rc"]),
    advisory("REGRESSED", "regressed", [">= 1.1.1, < 2.0.0"], unaffected=["< 1.1"], informational="unsound"),
    advisory("UNUSED", "absent"),
    advisory("WITHDRAWN", "old", withdrawn="2024-06-01"),
]


@pytest.fixture(scope="module")
def exposed(tmp_path_factory):
    folder = tmp_path_factory.mktemp("exposure")
    return Warehouse(folder / "data").load(*RELEASES, advisories=write_advisories(folder / "db", *ADVISORIES))


def test_exposure(exposed):
    assert exposed.rows("SELECT root, advisory, crate, version, kind, depth FROM exposure") == [
        ("app", "WEAK", "weak", "0.1.0", "vulnerability", 2),
        ("loose", "REGRESSED", "regressed", "1.1.0", "unsound", 1),
        ("old", "WEAK", "weak", "0.1.0", "vulnerability", 1),
        ("opener", "WEAK", "weak", "0.1.0", "vulnerability", 2),
        ("regressed", "REGRESSED", "regressed", "1.1.0", "unsound", 0),
        ("renamer", "WEAK", "weak", "0.1.0", "vulnerability", 1),
        ("tight", "REGRESSED", "regressed", "1.1.0", "unsound", 1),
    ]


def test_advisory_exposure(exposed):
    assert exposed.rows("SELECT advisory, exposed_count, direct_count FROM advisory_exposure") == [
        ("WEAK", 4, 2),
        ("REGRESSED", 3, 2),
        ("UNUSED", 0, 0),
    ]


def blockers(warehouse, root):
    return warehouse.rows(
        "SELECT blocker, req, fixed_version FROM unfixable_exposure WHERE root = ? ORDER BY 1", [root]
    )


def test_every_blocker_is_named_and_a_yanked_fix_is_no_fix(exposed):
    assert blockers(exposed, "app") == [("old", "^0.1", "0.2.0"), ("renamer", "^0.1.0", "0.2.0")]


def test_an_optional_dependency_blocks_where_it_is_on(exposed):
    assert blockers(exposed, "opener") == [("gated", "^0.1", "0.2.0")]


def test_a_requirement_that_allows_an_earlier_safe_release_does_not_block(exposed):
    assert blockers(exposed, "loose") == []
    assert blockers(exposed, "tight") == [("tight", "^1.1", None)]


def test_an_affected_root_has_no_blocker(exposed):
    assert blockers(exposed, "regressed") == [(None, None, None)]


def test_exposure_follows_a_release_and_an_advisory(warehouse, tmp_path):
    user = release("user", "1.0.0", dep("a"))
    folder = write_advisories(tmp_path / "db", advisory("A", "a", [">= 1.1"]))
    query = "SELECT version FROM exposure WHERE root = 'user'"
    assert warehouse.load(user, release("a"), advisories=folder).column(query) == ["1.0.0"]
    assert warehouse.load(user, release("a"), release("a", "1.1.0"), advisories=folder).column(query) == []
    write_advisories(folder, advisory("A", "a", [">= 1.2"]))
    assert warehouse.build().column(query) == ["1.1.0"]


def test_new_crate_adoptions(warehouse):
    def on(day, *arguments, **fields):
        return release(*arguments, pubtime=f"{day}T00:00:00Z", **fields)

    established = ["victim", "backporter", "tester", "keeper", "prudent", "unsure", "reverter"]
    warehouse.load(
        *(on("2020-01-01", name) for name in established),
        on("2025-03-01", "fresh"),
        on("2025-01-01", "settled"),
        release("undated"),
        on("2025-03-01", "undated", "1.1.0"),
        on("2025-03-02", "victim", "1.1.0", dep("innocent", package="fresh"), yanked=True),
        on("2021-01-01", "backporter", "2.0.0"),
        on("2025-03-03", "backporter", "1.0.1", dep("fresh")),
        on("2025-03-02", "tester", "1.1.0", dep("fresh", kind="dev")),
        on("2025-03-02", "keeper", "1.1.0", dep("fresh")),
        on("2025-03-03", "keeper", "1.2.0", dep("fresh")),
        on("2025-03-02", "prudent", "1.1.0", dep("settled")),
        on("2025-03-02", "unsure", "1.1.0", dep("undated")),
        on("2025-03-02", "reverter", "1.1.0", dep("fresh")),
        on("2025-03-03", "reverter", "1.2.0"),
        on("2025-02-01", "young"),
        on("2025-03-02", "young", "1.1.0", dep("fresh")),
    )
    columns = "crate, version, previous_version, yanked, dependency, dependency_published_at"
    assert warehouse.rows(f"SELECT {columns} FROM new_crate_adoptions") == [
        ("backporter", "1.0.1", "1.0.0", False, "fresh", datetime(2025, 3, 1)),
        ("victim", "1.1.0", "1.0.0", True, "fresh", datetime(2025, 3, 1)),
    ]
