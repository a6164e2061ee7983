import pytest
from hypothesis import HealthCheck, settings

from cratehouse import prefect_defaults
from support import SAMPLE, Warehouse

prefect_defaults.apply()

settings.register_profile(
    "seeded", derandomize=True, deadline=None, database=None, suppress_health_check=list(HealthCheck)
)
settings.load_profile("seeded")


@pytest.fixture(scope="session", autouse=True)
def own_environment(tmp_path_factory):
    """No test sees the developer's data folder, Prefect server or git settings."""
    with pytest.MonkeyPatch.context() as patch:
        for name in ("CRATEHOUSE_DATA", "PREFECT_API_URL", "PREFECT_API_KEY", "PREFECT_PROFILE"):
            patch.delenv(name, raising=False)
        patch.setenv("PREFECT_HOME", str(tmp_path_factory.mktemp("prefect")))
        patch.setenv("GIT_CONFIG_GLOBAL", "/dev/null")
        yield


@pytest.fixture
def warehouse(tmp_path):
    return Warehouse(tmp_path / "data")


@pytest.fixture(scope="session")
def sample(tmp_path_factory):
    """The warehouse of the sample. Tests only read it."""
    return Warehouse(tmp_path_factory.mktemp("sample") / "data").build(SAMPLE)
