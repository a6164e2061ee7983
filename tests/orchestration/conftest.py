import pytest

from prefect_api import Api


@pytest.fixture(scope="session")
def shared_server(prefect_home):
    from prefect.settings import PREFECT_API_URL, temporary_settings

    from cratehouse.orchestration.server import OwnServer

    server = OwnServer(None)
    server.wait_until_started()
    api = Api(server.address)
    yield api
    with temporary_settings({PREFECT_API_URL: api.url}):
        server.stop()


@pytest.fixture
def api(shared_server, monkeypatch):
    """A real Prefect server, configured as a user's own would be, here and in child processes."""
    from prefect.settings import PREFECT_API_URL, PREFECT_TASKS_DEFAULT_RETRY_DELAY_SECONDS, temporary_settings

    monkeypatch.setenv("PREFECT_API_URL", shared_server.url)
    with temporary_settings({PREFECT_API_URL: shared_server.url, PREFECT_TASKS_DEFAULT_RETRY_DELAY_SECONDS: 0.01}):
        yield shared_server


@pytest.fixture
def stored(prefect_home):
    """Gives all the bytes in Prefect's home: its database, its log and its results."""
    return lambda: b"".join(path.read_bytes() for path in prefect_home.rglob("*") if path.is_file())
