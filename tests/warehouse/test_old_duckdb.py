"""The catalog in DuckDB 1.4, which `make test-all` installs beside the current release."""

import duckdb
import pytest

from advisory_support import write_advisories
from catalog_support import as_text, full_warehouse, in_old_duckdb, needs_old_duckdb, public_sources
from manual_registry import ADVISORIES, RELEASES
from support import ROOT, SAMPLE, Warehouse, write_index

pytestmark = [pytest.mark.slow, needs_old_duckdb]

CALLS = (
    "(SELECT semver_key('1.2.3-rc.1+b'), semver_matches('^1.2, <2', '1.9.0'), semver_matches('>', '1.0.0'))",
    "resolve('reqwest', with_features := ['json'])",
    "resolve('cubecl-hip', as_of := '2026-01-20T00:00:00Z')",
    "enabled_features('cubecl-hip', '0.9.0')",
    "enabled_dependencies('cubecl-hip', NULL, with_defaults := false)",
    "resolutions AS t, enabled_features(crate, version)",
    "yank_impact('syn', '1.0.109')",
    "transitive_dependents_at('syn', '2024-06-01')",
    "resolve('serde')",
    "transitive_dependents('serde')",
    "dependents('serde', any_release := true)",
    "potential_dependents('serde')",
    "lockstep_crates('cubecl-hip')",
)


def test_every_view_and_the_core_macros_answer_as_in_the_current_release(tmp_path):
    advisories = write_advisories(tmp_path / "advisory-db", *ADVISORIES)
    warehouse = Warehouse(tmp_path / "data").build(
        SAMPLE, write_index(tmp_path / "index", RELEASES), advisories=advisories
    )
    views = warehouse.column("SELECT view_name FROM duckdb_views() WHERE schema_name = 'main' AND NOT internal")
    queries = [as_text(source) for source in (*views, *CALLS)]
    answers = in_old_duckdb(warehouse.data / "warehouse.duckdb", queries)
    assert answers == {query: warehouse.rows(query) for query in queries}


def test_each_view_and_macro_that_the_catalog_lists_gives_the_same_rows(tmp_path):
    warehouse = full_warehouse(tmp_path)
    file, sources = warehouse.data / "warehouse.duckdb", public_sources(warehouse)
    with duckdb.connect(file, read_only=True) as db:
        expected = {name: db.execute(as_text(source)).fetchall() for name, source in sources.items()}
    # A stored table runs no SQL of ours. Anything else that is empty here needs more in `catalog_support`.
    assert [name for name, rows in expected.items() if not rows and name not in warehouse.summary.row_counts] == []
    answers = in_old_duckdb(file, map(as_text, sources.values()))
    assert {name: answers[as_text(source)] for name, source in sources.items()} == expected


def test_ever_locked_finds_a_locked_release(warehouse):
    case = ROOT / "tests/fixtures/cases/ever-locked-duckdb-14"
    warehouse.build(case / "index", advisories=case / "advisories", projects=[case / "project"])
    query = "SELECT version FROM ever_locked('alpha')"
    assert in_old_duckdb(warehouse.data / "warehouse.duckdb", [query]) == {query: [("1.0.0",)]}
