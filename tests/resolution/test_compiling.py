"""The solver runs in other processes here, because one that has compiled it goes on using that."""

import json
import os
import random
import subprocess
import sys

from resolution_support import random_registry
from support import write_index

PROGRAM = """
import json, sys
import cratehouse
from cratehouse.builder.build import run_build
from cratehouse.builder.options import BuildOptions
index, data, *compiled = sys.argv[1:]
if compiled:
    from cratehouse.resolution import machine_code
    machine_code.load()
run_build(BuildOptions([index], data))
with cratehouse.connect(data) as db:
    queries = ("lockfiles", "lockfile_edges", "resolutions", "resolve('crate9', for_rust := '1.60')")
    print(json.dumps(["numba" in sys.modules, [db.execute("FROM " + query).fetchall() for query in queries]]))
"""


def test_a_small_build_needs_no_compiler_and_the_compiled_solver_gives_the_same(warehouse, tmp_path):
    def run(data, *compiled):
        environment = os.environ | {"XDG_CACHE_HOME": str(tmp_path / "cache")}
        command = [sys.executable, "-c", PROGRAM, index, data, *compiled]
        return json.loads(subprocess.check_output(command, env=environment))

    index = write_index(tmp_path / "index", random_registry(random.Random(1)))
    has_numba, interpreted = run(warehouse.data)
    assert not has_numba
    assert all(interpreted)
    assert run(tmp_path / "compiled", "compiled") == [True, interpreted]
    # A later process takes the machine code from the cache.
    assert run(tmp_path / "cached", "compiled") == [False, interpreted]
