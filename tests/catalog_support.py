"""A warehouse in which each public view and macro has rows, and a query for each that the catalog lists."""

import json
import os
import subprocess

import pytest

from advisory_support import advisory, write_advisories
from manual_dump import write_dump
from manual_registry import ADVISORIES, HIJACKED, RELEASES, dated
from project_support import write_project
from support import Warehouse, dep, write_index

needs_old_duckdb = pytest.mark.skipif(
    "CRATEHOUSE_OLD_PYTHON" not in os.environ, reason="needs a Python that has DuckDB 1.4"
)
_PROGRAM = """
import duckdb, json, sys
assert duckdb.__version__.startswith("1.4.")
db = duckdb.connect(sys.argv[1], read_only=sys.argv[1] != ":memory:", config={"autoinstall_known_extensions": False})
def answer(query):
    try:
        return db.execute(query).fetchall()
    except duckdb.Error as error:
        return str(error)
print(json.dumps({query: answer(query) for query in json.load(sys.stdin)}))
"""
_MORE = [
    dated("sedre", "1.0.0", "2024-01-01"),
    dated("both", "1.0.0", "2024-01-01", dep("derivative", "^2"), dep("serde_derive")),
    dated("pinned", "1.0.0", "2024-01-01", dep("serde", "=1.0.100")),
    dated("family", "1.0.0", "2024-01-01", dep("family-core", "=1.0.0")),
    dated("family-core", "1.0.0", "2024-01-01"),
    dated("family", "1.1.0", "2024-02-01", dep("family-core", "=1.1.0")),
    dated("family-core", "1.1.0", "2024-02-01"),
    dated("user", "1.0.0", "2024-03-01", dep("family"), dep("libz-sys")),
]
# A macro is called with these for its parameters that have no default, unless `_ARGUMENTS` has others for it.
_BY_PARAMETER = {"name": "'serde'", "vers": "'1.0.200'", "as_of": "'2024-06-01'", "v": "'1.2.3-rc.1'"}
_ARGUMENTS = {
    "compatible_range": ["0", "2", "3"],
    "semver_matches": ["'^1.2, <2'", "'1.9.0'"],
    "rust_version_key": ["'1.70'"],
    "resolve": ["'reqwest'", "'0.12.0'", "['json']"],
    "enabled_dependencies": ["'serde'", "'1.0.200'", "['derive']"],
    "dependency_paths": ["'reqwest'", "'syn'"],
    "feature_impact": ["'serde'", "'derive'"],
    "rust_version_impact": ["'syn'", "'1.80'"],
    "yank_impact": ["'syn'", "'1.0.109'"],
    "holdouts": ["'syn'"],
    "lockfile_holdouts": ["'syn'"],
    "lockstep_crates": ["'family'"],
    "ever_locked": ["'time'"],
    "upgrade_diff": ["'chrono'", "'0.4.19'", "'0.4.38'"],
    "time_to_fix": ["'RUSTSEC-2020-0071'"],
}


def full_warehouse(folder):
    """Its second build adds releases and changes a project, so that the tables of history have rows too."""
    advisories = write_advisories(folder / "advisories", *ADVISORIES, advisory("RUSTSEC-2020-0072", "libc"))
    project = write_project(folder / "shop", "time 0.1.45", "serde 1.0.100")
    inputs = {"advisories": advisories, "dump": write_dump(folder / "dump.tar.gz"), "projects": [project]}
    index, private = folder / "index", write_index(folder / "private", [dated("rand", "9.0.0", "2024-01-01")])
    inputs["registries"] = [f"sparse+https://registry.example/index/={private}"]
    write_index(index, [*RELEASES, dated("gone", "1.0.0", "2020-01-01")])
    warehouse = Warehouse(folder / "data").build(index, private, **inputs)
    write_index(index, [*RELEASES, *HIJACKED, *_MORE])
    write_project(project, "time 0.1.45", "serde 1.0.200")
    return warehouse.build(allow_shrink=True)


def public_sources(warehouse):
    """What stands after FROM to read each public view and macro, by its name."""
    views = warehouse.column("SELECT view_name FROM duckdb_views() WHERE schema_name = 'main' AND NOT internal")
    sources = {name: name for name in views}
    for name, kind, parameters in warehouse.rows("""
        SELECT function_name, function_type, parameters FROM duckdb_functions()
        WHERE database_name = current_database() AND schema_name = 'main' AND NOT internal"""):
        known = [_BY_PARAMETER[each] for each in parameters if each in _BY_PARAMETER]
        call = f"{name}({', '.join(_ARGUMENTS.get(name, known))})"
        sources[f"{name}()"] = f"(SELECT {call})" if kind == "macro" else call
    return sources


def as_text(source):
    return f"SELECT COLUMNS(*)::VARCHAR FROM {source} ORDER BY ALL"


def in_old_duckdb(file, queries):
    """The rows of each query, or its error."""
    command = [os.environ["CRATEHOUSE_OLD_PYTHON"], "-c", _PROGRAM, file]
    done = subprocess.run(command, input=json.dumps(list(queries)), cwd="/", capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    answers = json.loads(done.stdout)
    return {query: rows if isinstance(rows, str) else list(map(tuple, rows)) for query, rows in answers.items()}
