import os
import shutil
import tempfile

import pytest
from hypothesis import HealthCheck, settings

from cratehouse import orchestration
from support import SAMPLE, Warehouse, release, write_index

settings.register_profile(
    "seeded", derandomize=True, deadline=None, database=None, suppress_health_check=list(HealthCheck)
)
settings.load_profile("seeded")


def pytest_configure(config):
    """No test sees the developer's data folder, Prefect server or git settings. Prefect reads its own on import."""
    patch, home = pytest.MonkeyPatch(), tempfile.TemporaryDirectory(prefix="prefect-", ignore_cleanup_errors=True)
    config.add_cleanup(home.cleanup)
    config.add_cleanup(patch.undo)
    for name in list(os.environ):
        if name.startswith("PREFECT_") or name in ("CRATEHOUSE_DATA", "CRATEHOUSE_NOTIFY", "CRATEHOUSE_REGISTRY_TOKEN"):
            patch.delenv(name)
    patch.setenv("PREFECT_HOME", home.name)
    patch.setenv("GIT_CONFIG_GLOBAL", "/dev/null")
    os.environ.update(orchestration.DEFAULTS)


def pytest_collection_modifyitems(items):
    """A test that builds a warehouse of its own, or needs a Prefect server, takes seconds."""
    for item in items:
        if {"warehouse", "outdated", "api"} & set(item.fixturenames):
            item.add_marker(pytest.mark.slow)


@pytest.fixture
def warehouse(tmp_path):
    return Warehouse(tmp_path / "data")


@pytest.fixture(scope="session")
def sample(tmp_path_factory):
    """The warehouse of the sample. Tests only read it."""
    return Warehouse(tmp_path_factory.mktemp("sample") / "data").build(SAMPLE)


@pytest.fixture(scope="session")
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
