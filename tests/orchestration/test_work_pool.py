"""The manual's example for a work pool is run as printed, by a real worker."""

import re
import subprocess
import sys

from prefect.workers.process import ProcessWorker

from support import ROOT, release, write_index

MANUAL = (ROOT / "docs" / "operations.md").read_text(encoding="utf-8")
SECTION = MANUAL.partition("### On an existing work pool")[2].partition("\n## ")[0]
WORKER = """
import asyncio
from prefect.workers.process import ProcessWorker
asyncio.run(ProcessWorker("my-pool").start(run_once=True))
"""


def test_a_worker_runs_the_deployment_of_the_manual(api, warehouse, tmp_path):
    def run(*arguments, folder):
        (tmp_path / folder).mkdir(exist_ok=True)
        command = [sys.executable, *arguments]
        done = subprocess.run(command, cwd=tmp_path / folder, capture_output=True, text=True, timeout=600)
        assert done.returncode == 0, done.stderr
        return done.stdout + done.stderr

    [example] = re.findall(r"```python\n(.*?)```", SECTION, re.DOTALL)
    index = write_index(tmp_path / "index", [release("pooled")])
    for printed, ours in {'"crates.io"': index, '"/srv/cratehouse"': warehouse.data}.items():
        assert printed in example
        example = example.replace(printed, repr(str(ours)))

    pool = {"name": "my-pool", "type": "process", "base_job_template": ProcessWorker.get_default_base_job_template()}
    api.post("work_pools/", pool)
    run("-c", example, folder="author")
    (tmp_path / "author").rmdir()
    [deployment] = api.find("deployments", deployments={"name": {"any_": ["hourly"]}})
    assert [entry["schedule"]["cron"] for entry in deployment["schedules"]] == ["0 * * * *"]
    api.post(f"deployments/{deployment['id']}/create_flow_run", {"state": {"type": "SCHEDULED"}})
    output = run("-c", WORKER, folder="worker")
    assert [flow_run["state_type"] for flow_run in api.runs(warehouse.data)] == ["COMPLETED"], output
    assert warehouse.releases() == ["pooled 1.0.0"]
