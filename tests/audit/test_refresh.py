"""A refresh sees each change that can affect a project's audit, and gives what a rebuild gives."""

from datetime import UTC, datetime, timedelta
from itertools import count

from advisory_support import advisory, write_advisories
from project_support import manifest, write_project
from support import GitRegistry, Warehouse, dep, release, write_files

NOW = datetime.now(UTC).replace(microsecond=0)
QUERIES = [
    *(f"FROM {table}" for table in ("projects", "project_packages", "project_edges", "project_plans")),
    "SELECT * EXCLUDE (first_seen_at) FROM project_findings",
]


def test_each_kind_of_change_reaches_the_findings_and_their_fixes(warehouse, tmp_path, time_machine):
    code, registry = tmp_path / "code", GitRegistry(tmp_path / "index")
    write_project(code / "exposed", "weak 1.0.0")
    write_project(code / "ahead", "fine 1.5.0")
    write_files(code / "library", {"Cargo.toml": manifest('[dependencies]\nlog = "1"')})
    weak = advisory("WEAK", "weak", [">= 1.1.0"])
    options = {"projects": [code], "advisories": write_advisories(tmp_path / "advisories", weak)}
    records = [release("weak"), release("weak", "1.1.0", dep("helper")), release("fine"), release("log")]

    def refresh(*new, days=0):
        """Returns the kind of the fix for `weak`."""
        records.extend(new)
        registry.commit(*records)
        time_machine.move_to(NOW + timedelta(days=days, minutes=next(minutes)))
        assert warehouse.build(registry.path, **options).summary.row_counts["projects"] == 3
        return warehouse.value("SELECT fix.kind FROM project_findings WHERE project = 'exposed' AND crate = 'weak'")

    def assert_as_rebuilt():
        fresh = Warehouse(tmp_path / f"fresh-{next(minutes)}").build(registry.path, **options)
        assert list(map(warehouse.rows, QUERIES)) == list(map(fresh.rows, QUERIES))

    minutes = count()
    assert (refresh(), refresh(release("unrelated"))) == ("blocked", "blocked")
    # No lockfile holds this crate. Only the search for a fix has asked for it.
    assert refresh(release("helper", pubtime=f"{NOW:%Y-%m-%dT%H:%M:%SZ}")) == "wait"
    refresh(release("log", "1.1.0"))
    assert_as_rebuilt()
    assert (refresh(days=1), refresh(days=4)) == ("wait", "update")

    write_project(code / "exposed", "weak 1.0.0", "log 1.0.0")

    def refresh_with(*more):
        write_advisories(tmp_path / "advisories", weak, *more)
        return refresh(days=4)

    others = [advisory("UNRELATED", "unrelated"), advisory("LOG", "log")]
    assert (refresh_with(), refresh_with(others[0]), refresh_with(*others)) == ("update",) * 3
    assert_as_rebuilt()
    # The fix would bring this crate in.
    assert refresh_with(*others, advisory("HELPER", "helper", categories=["malicious"])) == "blocked"
    assert_as_rebuilt()
    assert refresh_with(*others, advisory("HELPER", "helper", withdrawn="2024-06-01")) == "update"
    refresh_with(others[0], advisory("LOG", "log", title="Another title"))
    assert_as_rebuilt()
    # The findings stay open while the file cannot be read, and end when it is gone.
    on_log = "SELECT count(*) FROM project_findings WHERE advisory = 'LOG'"
    for more, expected in (([(others[1][0], "cut short")], 2), ([], 0)):
        refresh_with(others[0], *more)
        assert warehouse.value(on_log) == expected

    # The release comes and goes between two builds, so the crate's lines are as they were.
    registry.commit(*records, release("fine", "1.5.0"))
    refresh(days=4)
    assert warehouse.column("SELECT kind FROM project_findings WHERE project = 'ahead'") == ["deleted"]
