"""The shipped histories, and what a build does when a part of any history is damaged."""

import shutil
from datetime import UTC, datetime, timedelta

import pytest

from advisory_support import advisory, write_advisories
from cratehouse import CratehouseError
from cratehouse.warehouse.layout import parts
from cratehouse.warehouse.manifest import Manifest, Snapshot
from cratehouse.warehouse.staging import Staging
from history_support import KEPT, from_history, replay
from project_support import manifest
from support import GitRegistry, Warehouse, dep, git, release, write_files, write_index

pytestmark = pytest.mark.slow


def test_each_history_gives_the_table_that_each_step_published(tmp_path):
    registry, app = GitRegistry(tmp_path / "index"), release("app", "1.0.0", dep("lib"))
    flawed, fixed, other = release("lib"), release("lib", "1.0.1"), release("other", "1.0.0", dep("absent"))
    registry.commit(flawed, app)
    registry.commit(flawed, fixed, app, other)
    registry.commit(flawed, fixed | {"yanked": True}, app, other, release("absent"))
    registry.commit(flawed, fixed)
    git(tmp_path, "clone", "--bare", registry.path, index := tmp_path / "index.git")
    advisories = write_advisories(tmp_path / "advisories", advisory("RUSTSEC-2099-0001", "lib", [">= 1.0.1"]))
    project = write_files(tmp_path / "project", {"Cargo.toml": manifest('[dependencies]\nlib = "1"')})
    warehouse = Warehouse(tmp_path / "data")

    published = replay(warehouse, index, 3, advisories=advisories, projects=[project])
    assert from_history(warehouse, published) == published
    assert all(len({tables[table] for tables in published.values()}) > 1 for table in KEPT.keys() - {"advisories"})
    # A row that never changed is there once.
    assert warehouse.value("SELECT count(*) FROM project_packages_history WHERE source IS NULL") == 1


@pytest.mark.parametrize("ahead", [timedelta(0), timedelta(days=1)])
def test_a_build_is_later_than_the_last_whatever_the_clock_says(ahead, tmp_path):
    last = datetime.now(UTC).replace(microsecond=0) + ahead
    assert Staging(tmp_path / "new", Snapshot(tmp_path, Manifest("1", last, {}))).stamp > last


@pytest.fixture(scope="module")
def twice_built(tmp_path_factory):
    data = tmp_path_factory.mktemp("history") / "data"
    models = {"mine.sql": "-- key: crate\n-- history: true\nSELECT crate, default_version FROM crates"}
    for version in ("1.0.0", "2.0.0"):
        write_index(data / "raw", [release("a", version)])
        Warehouse(data).build(models=write_files(data / "models", models))
    return data


@pytest.mark.parametrize("table", ["crates_history", "mine_history"])
def test_a_lost_part_stops_the_build_until_the_loss_is_accepted(twice_built, warehouse, table):
    shutil.copytree(twice_built, warehouse.data, symlinks=True)
    parts(warehouse.data / "parquet/current", table)[0].unlink()
    with pytest.raises(CratehouseError, match=f"`{table}`, which cannot be rebuilt.*--accept-history-loss"):
        warehouse.build()
    warehouse.build(accept_history_loss=True)
    rows = warehouse.rows(f"SELECT default_version, valid_to IS NULL FROM {table} ORDER BY valid_from")
    assert rows == [("1.0.0", False), ("2.0.0", True)]
