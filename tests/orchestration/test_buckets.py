"""The manual's page on buckets and the shipped deployment are run as printed, against real servers."""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from pyiceberg.catalog import load_catalog

from advisory_support import write_advisories
from bucket_support import empty_the_disk, needs_httpfs
from catalog_support import full_warehouse
from manual import BUCKETS, examples
from manual_registry import ADVISORIES, RELEASES
from prefect_api import eventually
from project_support import write_project
from s3_server import KEY, SECRET, plain_duckdb
from serve_support import serving, stop
from support import ROOT, GitRegistry, Warehouse, in_process, release, write_index

FIRST, DEPLOY, AUDIT, SHARE, COPY = (example.values[1] for example in examples("sh", [BUCKETS]))
POLARS, ICEBERG = (example.values[1] for example in examples("python", [BUCKETS]))
[ATTACH] = (example.values[1] for example in examples("sql", [BUCKETS]))


@pytest.fixture
def run(bucket, tmp_path):
    """Runs a block of the manual, with our bucket in place of the printed one."""

    def run(block, folder=tmp_path, program=("sh", "-ec"), code=0, **variables):
        assert "crates.io" not in block
        path = os.pathsep.join([str(Path(sys.executable).parent), os.environ["PATH"]])
        environment = os.environ | {"PATH": path, "CRATEHOUSE_DATA": bucket.data} | variables
        command = [*program, block.replace("s3://my-bucket/", bucket.data.removesuffix("crates"))]
        done = subprocess.run(command, cwd=folder, env=environment, capture_output=True, text=True, timeout=600)
        assert done.returncode == code, done.stdout + done.stderr
        return done.stdout

    return run


@needs_httpfs
def test_from_an_empty_bucket_to_queries_an_audit_and_copies(api, bucket, proxy, run, warehouse, tmp_path, stored):
    inputs = (
        f"{write_index(tmp_path / 'index', RELEASES)} --advisories {write_advisories(tmp_path / 'db', *ADVISORIES)}"
    )
    assert "serde" in run(FIRST.replace("crates.io", inputs))
    done = plain_duckdb(proxy.endpoint, ATTACH.replace("s3://my-bucket/crates", bucket.data))
    assert (done.returncode, "reqwest" in done.stdout) == (0, True), done.stderr
    empty_the_disk()
    assert "RUSTSEC-2020-0071" in run(AUDIT, write_project(tmp_path / "shop", "time 0.1.45"), code=1)
    run(SHARE)
    assert json.loads(bucket.read("latest.json"))["address"] == SHARE.split()[-1]
    warehouse.load(release("local"))
    run(COPY)
    assert Warehouse(bucket.data.replace("/crates", "/moved")).releases() == ["local 1.0.0"]
    assert Warehouse(tmp_path / "backup").releases() == bucket.releases()
    assert SECRET.encode() not in stored()


def test_polars_and_iceberg_read_every_table_from_the_list(bucket, proxy, run, tmp_path):
    local = full_warehouse(tmp_path)
    assert in_process("copy", local.data, bucket.data).returncode == 0
    settings = {"uri": f"sqlite:///{tmp_path}/iceberg.db", "warehouse": (tmp_path / "iceberg").as_uri()}
    settings |= {"s3.endpoint": proxy.endpoint, "s3.access-key-id": KEY, "s3.secret-access-key": SECRET}
    settings |= {"s3.region": "us-east-1"}
    (tmp_path / ".pyiceberg.yaml").write_text(
        "catalog:\n  default:\n" + "".join(f"    {key}: {value}\n" for key, value in settings.items())
    )
    for _ in range(2):
        said = run(POLARS + ICEBERG, program=(sys.executable, "-c"), PYICEBERG_HOME=str(tmp_path))
        count = local.value("SELECT count(*) FROM versions WHERE crate = 'serde'")
        assert (said.splitlines()[0], said.split()[-1]) == (f"shape: ({count}, 3)", str(count))
    catalog = load_catalog("default", **settings)
    for name, count in local.summary.row_counts.items():
        assert catalog.load_table(f"crates.{name}").scan().to_arrow().num_rows == count


def test_a_worker_runs_the_shipped_deployment_twice_on_empty_disks(api, bucket, run, tmp_path, stored):
    def work(disk):
        empty_the_disk()
        api.post(f"deployments/{deployment['id']}/create_flow_run", {"state": {"type": "SCHEDULED"}})
        (tmp_path / disk).mkdir()
        return run(f"{start} --run-once", tmp_path / disk, CRATEHOUSE_DATA="", TMPDIR=str(tmp_path / disk))

    registry = GitRegistry(tmp_path / "index")
    registry.commit(release("old"))
    bucket.build(registry.url)
    create, deploy, start = DEPLOY.splitlines()
    (clone := tmp_path / "clone").mkdir()
    shutil.copy(ROOT / "prefect.yaml", clone)
    run(f"{create}\n{deploy}", clone)
    shutil.rmtree(clone)
    [deployment] = api.find("deployments", work_pools={"name": {"any_": ["cratehouse"]}})
    assert deployment["parameters"] == {"data": bucket.data}
    [schedule] = deployment["schedules"]
    assert (schedule["schedule"]["cron"], deployment["global_concurrency_limit"]["limit"]) == ("0 * * * *", 1)
    # The full hour may come during the test.
    api.request("DELETE", f"deployments/{deployment['id']}/schedules/{schedule['id']}")

    output = work("first")
    registry.commit(release("old"), release("pushed"))
    output += work("second")
    assert [flow_run["state_type"] for flow_run in api.runs(bucket.data)] == ["COMPLETED"] * 2, output
    assert bucket.events() == ["published pushed 1.0.0"]
    assert SECRET.encode() not in stored()


def test_a_table_is_announced_only_once_the_store_has_it(api, bucket, proxy, tmp_path):
    from cratehouse import CratehouseError, flows

    def announced():
        api.wait_for_this_process()
        key = f"cratehouse://{bucket.data.replace('://', '/')}/versions"
        return api.events(event={"name": ["prefect.asset.materialization.succeeded"]}, resource={"id": [key]})

    index = write_index(tmp_path / "index", [release("old")])
    proxy.before = lambda request: 403 if request.is_write and "/files/" in request.path else None
    with pytest.raises(CratehouseError, match="403"):
        flows.build([index], bucket.data)
    proxy.be_honest()
    flows.build([index], bucket.data)
    assert len(eventually(announced)) == 1


def test_serve_takes_a_url(api, bucket, tmp_path):
    with serving(write_index(tmp_path / "index", [release("served")]), "--data", bucket.data) as (service, _):
        eventually(lambda: [run for run in api.runs(bucket.data) if run["state_type"] == "COMPLETED"])
        stop(service, service.terminate)
    assert bucket.releases() == ["served 1.0.0"]
