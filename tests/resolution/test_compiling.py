"""The solver runs in other processes here, because one that has compiled it goes on using that."""

import json
import os
import random
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from resolution_support import random_registry
from support import Warehouse

pytestmark = pytest.mark.slow

PROGRAM = """
import json, sys
import cratehouse.resolution.resolver
from cratehouse.resolution.engine import machine_code, solver
if "threads" in sys.argv:
    cratehouse.resolution.resolver.cores, solver._ROOTS_AT_A_TIME = lambda: 3, 2
search = machine_code.compiled_search() if "compiled" in sys.argv else None
with cratehouse.connect(sys.argv[1]) as db:
    query = "SELECT r.* FROM crates AS c, resolve(c.crate, for_rust := '1.60') AS r ORDER BY c.crate, r"
    rows = db.execute(query).fetchall()
how = "python" if not search else "compiled" if search.stats.cache_misses else "cached"
print(json.dumps([how, "numba" in sys.modules, rows]))
"""


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    warehouse = Warehouse(tmp_path_factory.mktemp("compiling") / "data").load(*random_registry(random.Random(1)))

    def run(*arguments, **environment):
        command = [sys.executable, "-c", PROGRAM, warehouse.data, *arguments]
        return json.loads(subprocess.check_output(command, env=os.environ | environment))

    return run


@pytest.fixture(scope="module")
def rows(run):
    how, has_numba, rows = run()
    assert (how, has_numba, len(rows) > 100) == ("python", False, True), "A small job needs no compiler."
    return rows


def test_several_threads_give_the_same(run, rows):
    assert run("compiled", "threads")[2] == rows


def test_a_damaged_cache_is_made_again_and_the_compiled_solver_gives_the_same(run, rows, tmp_path):
    assert run("compiled")[2] == rows
    # The tests' cache may also hold the solver as it was before an edit. Each run writes its checksum again.
    checksums = Path(os.environ["XDG_CACHE_HOME"]).glob("cratehouse/solver-*/checksum")
    folder = max(checksums, key=lambda path: path.stat().st_mtime_ns).parent
    cache = shutil.copytree(folder, tmp_path / "cratehouse" / folder.name)
    assert run("compiled", XDG_CACHE_HOME=str(tmp_path)) == ["cached", True, rows]
    for file in cache.rglob("*.nbc"):
        # The file stays a pickle, which Numba would load and run.
        content = file.read_bytes()
        file.write_bytes(content[:1000] + bytes(20_000) + content[21_000:])
    assert run("compiled", XDG_CACHE_HOME=str(tmp_path)) == ["cached", True, rows]
    assert [bytes(20_000) in file.read_bytes() for file in cache.rglob("*.nbc")] == [False]


def test_without_numbas_compiler_the_solver_runs_in_python(run, rows, tmp_path):
    assert run("compiled", NUMBA_DISABLE_JIT="1", XDG_CACHE_HOME=str(tmp_path)) == ["python", True, rows]
