"""The catalog in DuckDB 1.4, which `make test` installs beside the current release."""

import json
import os
import subprocess

import pytest

from advisory_support import write_advisories
from manual_registry import ADVISORIES, RELEASES
from support import SAMPLE, Warehouse, write_index

pytestmark = pytest.mark.slow

PROGRAM = """
import duckdb, json, sys
assert duckdb.__version__.startswith("1.4.")
db = duckdb.connect(sys.argv[1], read_only=True, config={"autoinstall_known_extensions": False})
print(json.dumps({query: db.execute(query).fetchall() for query in json.load(sys.stdin)}))
"""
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


@pytest.mark.skipif("CRATEHOUSE_OLD_PYTHON" not in os.environ, reason="needs a Python that has DuckDB 1.4")
def test_every_view_and_the_core_macros_answer_as_in_the_current_release(tmp_path):
    advisories = write_advisories(tmp_path / "advisory-db", *ADVISORIES)
    warehouse = Warehouse(tmp_path / "data").build(
        SAMPLE, write_index(tmp_path / "index", RELEASES), advisories=advisories
    )
    views = warehouse.column("SELECT view_name FROM duckdb_views() WHERE schema_name = 'main' AND NOT internal")
    queries = [f"SELECT COLUMNS(*)::VARCHAR FROM {source} ORDER BY ALL" for source in (*views, *CALLS)]
    command = [os.environ["CRATEHOUSE_OLD_PYTHON"], "-c", PROGRAM, warehouse.data / "warehouse.duckdb"]
    done = subprocess.run(command, input=json.dumps(queries), cwd="/", capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    assert json.loads(done.stdout) == {query: [list(row) for row in warehouse.rows(query)] for query in queries}
