"""A data folder of every format version opens whole, and its history goes on."""

import json
import tarfile

import pytest

from cratehouse.warehouse.manifest import FORMAT_VERSION
from stored_folder import AFTER, FORMATS, GONE
from support import Warehouse, release, write_index

pytestmark = pytest.mark.slow

EVENTS = ["deleted gone 1.0.0", "yanked log 1.0.0", "published log 1.1.0"]


@pytest.mark.parametrize("version", range(1, FORMAT_VERSION + 1))
def test_a_stored_folder_opens_and_refreshes(tmp_path, version):
    with tarfile.open(FORMATS / f"{version}.tar.xz") as tar:
        tar.extraction_filter = lambda member, _: member
        tar.extractall(tmp_path)
    stored = Warehouse(tmp_path / "data")
    locked = "SELECT crate || ' ' || version FROM lockfiles WHERE root = 'app'"
    assert stored.events() == EVENTS
    assert stored.column(locked) == ["app 1.0.0", "log 1.1.0"]

    write_index(stored.data / "raw", [*AFTER, release("log", "1.2.0")])
    stored.build()
    assert stored.events() == [*EVENTS, "published log 1.2.0"]
    assert stored.column(locked) == ["app 1.0.0", "log 1.2.0"]
    assert json.loads(stored.value("SELECT record FROM removed_versions")) == GONE
    assert stored.value("FROM notes") == "mine"
