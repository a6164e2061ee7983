import shutil

import pytest

from support import Warehouse, release, write_index


@pytest.fixture(scope="package")
def original(tmp_path_factory):
    data = tmp_path_factory.mktemp("original") / "data"
    write_index(data / "raw", [release("old")])
    return Warehouse(data).build()


@pytest.fixture
def outdated(original, tmp_path):
    """A warehouse of the crate `old`, whose source has since gained the crate `new`."""
    shutil.copytree(original.data, tmp_path / "data", symlinks=True)
    write_index(tmp_path / "data" / "raw", [release("old"), release("new")])
    warehouse = Warehouse(tmp_path / "data")
    assert warehouse.releases() == ["old 1.0.0"]
    return warehouse
