import json
import shutil
import subprocess
import sys

from typer.testing import CliRunner

from cargo_oracle import cargo_lock
from cratehouse.cli import app

# A child's peak starts at the size of its parent, so a small process stands between the export and the tests.
MEASURE = """import resource, subprocess, sys
subprocess.run(sys.argv[1:], check=True)
print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss * (1 if sys.platform == "darwin" else 1024))"""


def test_the_whole_index_comes_back_byte_for_byte(reference, whole, tmp_path):
    export = [sys.executable, "-m", "cratehouse", "export", "index", tmp_path / "index", "--data", whole.data]
    output = subprocess.run(
        [sys.executable, "-c", MEASURE, *export], check=True, stdout=subprocess.PIPE, text=True
    ).stdout
    print(output)
    assert "1,700,624 releases of 197,960 crates" in output
    assert int(output.split()[-1]) < 10**9
    differences = subprocess.run(
        ["diff", "-rq", reference / "index", tmp_path / "index"], capture_output=True, text=True
    )
    assert (differences.returncode, differences.stdout[:2000]) == (0, "")
    shutil.rmtree(tmp_path / "index")


def test_cargo_resolves_past_dates_against_an_export(cache, answers, tmp_path):
    cases = list(map(json.loads, (answers / "locks_as_of.jsonl").read_text().splitlines()))
    assert len(cases) == 120
    for number, case in enumerate(cases):
        index = tmp_path / str(number)
        limit = ["--crate", case["crate"]] if number % 4 else []
        arguments = ["export", "index", str(index), "--as-of", case["as_of"], *limit, "--data", str(cache.data)]
        assert CliRunner().invoke(app, arguments, catch_exceptions=False).exit_code == 0
        assert sorted(cargo_lock(index, case["crate"], case["version"])) == sorted(case["packages"]), case
