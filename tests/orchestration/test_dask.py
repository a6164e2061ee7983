import os
import pathlib
import signal
import socket
import sys

import pytest
from distributed import Client, LocalCluster

from cratehouse import CratehouseError, flows
from cratehouse.ingest.index import planning
from cratehouse.orchestration import cluster as cluster_module
from support import SAMPLE, Warehouse, cli, dep, release, write_index


@pytest.fixture(scope="module")
def cluster():
    with LocalCluster(n_workers=2, threads_per_worker=1, host="127.0.0.1", dashboard_address="127.0.0.1:0") as cluster:
        yield cluster


@pytest.fixture
def index(tmp_path, monkeypatch):
    monkeypatch.setattr(planning, "PARTITION_SIZE", 2000)
    records = [
        release(f"crate{number:02}", version, *[dep(f"crate{number // 2:02}")] * bool(number))
        for number in range(20)
        for version in ("1.0.0", "1.1.0")
    ]
    return write_index(tmp_path / "index", records)


def test_a_cluster_gives_the_same_tables_also_when_a_worker_is_killed(api, cluster, index, tmp_path):
    local = Warehouse(tmp_path / "local").build(index).tables()

    def build(name):
        warehouse = Warehouse(tmp_path / name)
        warehouse.summary = flows.build([index], warehouse.data, dask=cluster.scheduler_address)
        assert warehouse.tables() == local
        return api.tasks(*api.runs(warehouse.data))

    def die_in_the_middle_of_a_batch():
        from cratehouse.warehouse.schema.index import VERSIONS
        from cratehouse.warehouse.schema.table import Table

        write = Table.write

        def write_half(table, rows, snapshot, part=0):
            write(table, rows, snapshot, part)
            if table is VERSIONS:
                (snapshot / "versions" / f"part-{part:05}.parquet").write_bytes(b"PAR1")
                (tmp_path / "killed").touch()
                os.kill(os.getpid(), signal.SIGKILL)

        Table.write = write_half

    batches = [task["name"] for task in build("whole") if "/" in task["name"]]
    assert sum(name.startswith("normalize") for name in batches) > 2
    assert any(name.startswith("solve") for name in batches)

    with Client(cluster, set_as_default=False) as client:
        client.run(die_in_the_middle_of_a_batch, workers=list(client.nthreads())[:1])
    build("survived")
    assert (tmp_path / "killed").exists()


def test_a_worker_that_does_not_share_the_folder_is_named(api, cluster, warehouse):
    def hide(folder):
        pathlib.Path.exists = lambda path: os.access(path, os.F_OK) and not (folder and path.is_relative_to(folder))

    with Client(cluster, set_as_default=False) as client:
        client.run(hide, warehouse.data)
        try:
            with pytest.raises(CratehouseError, match=r"The Dask worker tcp://\S+ does not see"):
                flows.build([SAMPLE], warehouse.data, dask=cluster.scheduler_address)
        finally:
            client.run(hide, None)


def test_an_absent_cluster_or_extra_is_a_message(api, warehouse, monkeypatch):
    monkeypatch.setattr(cluster_module, "CONNECT_SECONDS", 0.5)
    with socket.socket() as unanswering:
        unanswering.bind(("127.0.0.1", 0))
        address = f"tcp://127.0.0.1:{unanswering.getsockname()[1]}"
        with pytest.raises(CratehouseError, match=f"Cannot use the Dask cluster at {address}"):
            flows.build([SAMPLE], warehouse.data, dask=address)
        monkeypatch.setitem(sys.modules, "prefect_dask", None)
        with pytest.raises(CratehouseError, match="needs the `dask` extra"):
            flows.build([SAMPLE], warehouse.data, dask=address)
        assert cli("build", "--direct", "--dask", address, "--data", warehouse.data).returncode == 2
