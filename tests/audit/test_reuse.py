"""A refresh audits only the projects for which something may have changed, and gives what a rebuild gives."""

from datetime import UTC, datetime, timedelta

from advisory_support import advisory, write_advisories
from project_support import manifest, write_project
from support import GitRegistry, Warehouse, dep, release, write_files

NOW = datetime.now(UTC).replace(microsecond=0)
QUERIES = [
    *(f"FROM {table}" for table in ("projects", "project_packages", "project_edges", "project_plans")),
    "SELECT * EXCLUDE (first_seen_at) FROM project_findings",
]


def test_each_kind_of_change_leads_to_the_audits_that_it_can_affect(warehouse, tmp_path, time_machine):
    code, registry = tmp_path / "code", GitRegistry(tmp_path / "index")
    write_project(code / "exposed", "weak 1.0.0")
    write_project(code / "ahead", "fine 1.5.0")
    write_files(code / "library", {"Cargo.toml": manifest('[dependencies]\nlog = "1"')})
    weak = advisory("WEAK", "weak", [">= 1.1.0"])
    options = {"projects": [code], "advisories": write_advisories(tmp_path / "advisories", weak)}
    records = [release("weak"), release("weak", "1.1.0", dep("helper")), release("fine"), release("log")]

    def audited(*new, days=0):
        records.extend(new)
        registry.commit(*records)
        time_machine.move_to(NOW + timedelta(days=days, minutes=len(counts)))
        summary = warehouse.build(registry.path, **options).summary
        assert summary.row_counts["projects"] == 3
        counts.append(summary.work["projects"])
        return counts[-1]

    def assert_as_rebuilt():
        fresh = Warehouse(tmp_path / f"fresh-{len(counts)}").build(registry.path, **options)
        assert list(map(warehouse.rows, QUERIES)) == list(map(fresh.rows, QUERIES))

    counts, fix = [], "SELECT fix.kind FROM project_findings WHERE project = 'exposed'"
    assert (audited(), audited(release("unrelated")), warehouse.value(fix)) == (3, 0, "blocked")
    # No lockfile holds this crate. Only the search for a fix has asked for it.
    assert (audited(release("helper", pubtime=f"{NOW:%Y-%m-%dT%H:%M:%SZ}")), warehouse.value(fix)) == (1, "wait")
    assert audited(release("log", "1.1.0")) == 1
    assert_as_rebuilt()
    assert (audited(days=1), audited(days=4), warehouse.value(fix)) == (0, 1, "update")

    write_project(code / "exposed", "weak 1.0.0", "log 1.0.0")
    assert audited(days=4) == 1

    def audited_with(*more):
        write_advisories(tmp_path / "advisories", weak, *more)
        return audited(days=4)

    others = [advisory("UNRELATED", "unrelated"), advisory("LOG", "log")]
    assert (audited_with(others[0]), audited_with(*others)) == (0, 2)
    assert_as_rebuilt()
    # The fix would bring this crate in.
    assert audited_with(*others, advisory("HELPER", "helper", categories=["malicious"])) == 1
    assert warehouse.column(f"{fix} AND crate = 'weak'") == ["blocked"]
    assert_as_rebuilt()
    assert audited_with(*others, advisory("HELPER", "helper", withdrawn="2024-06-01")) == 1
    assert warehouse.column(f"{fix} AND crate = 'weak'") == ["update"]
    assert audited_with(others[0], advisory("LOG", "log", title="Another title")) == 2
    assert_as_rebuilt()
    # The findings stay open while the file cannot be read, and end when it is gone.
    on_log = "SELECT count(*) FROM project_findings WHERE advisory = 'LOG'"
    assert (audited_with(others[0], (others[1][0], "cut short")), warehouse.value(on_log)) == (2, 2)
    assert (audited_with(others[0]), warehouse.value(on_log)) == (2, 0)

    # The release comes and goes between two builds, so the crate's lines are as they were.
    registry.commit(*records, release("fine", "1.5.0"))
    assert audited(days=4) == 1
    assert warehouse.column("SELECT kind FROM project_findings WHERE project = 'ahead'") == ["deleted"]
