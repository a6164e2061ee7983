import compileall
import gc
import os
import shutil
import subprocess
import sys
import tempfile
from collections import Counter
from importlib import metadata
from pathlib import Path
from uuid import uuid4

import pytest
from filelock import FileLock
from hypothesis import HealthCheck, settings

import s3_server
import selection
from bucket_support import Stored
from cratehouse import orchestration
from cratehouse.common import shipped
from cratehouse.common.parallel import cores
from message_server import Inbox
from support import SAMPLE, Warehouse, release, write_index

# As in the command. With Prefect and Dask loaded, each full search for cycles takes a noticeable time.
gc.set_threshold(50_000)
settings.register_profile(
    "seeded", derandomize=True, deadline=None, database=None, suppress_health_check=list(HealthCheck)
)
settings.load_profile("seeded")


def pytest_configure(config):
    """No test sees the developer's data folder, cache, Prefect server, cloud, or settings of git and Cargo."""
    patch, home = pytest.MonkeyPatch(), tempfile.TemporaryDirectory(prefix="prefect-", ignore_cleanup_errors=True)
    config.add_cleanup(home.cleanup)
    config.add_cleanup(patch.undo)
    for name in list(os.environ):
        ours = ("CRATEHOUSE_DATA", "CRATEHOUSE_NOTIFY", "CRATEHOUSE_REGISTRY_TOKEN", "CRATEHOUSE_CACHE")
        if name.startswith(("PREFECT_", "AWS_", *ours)):
            patch.delenv(name)
    for name, value in s3_server.environment("http://127.0.0.1:1").items():
        patch.setenv(name, value)
    for name in ("AWS_CONFIG_FILE", "AWS_SHARED_CREDENTIALS_FILE", "CRATEHOUSE_CACHE"):
        patch.setenv(name, str(Path(home.name) / name))
    patch.setenv("AWS_EC2_METADATA_DISABLED", "true")
    patch.setenv("PREFECT_HOME", home.name)
    patch.setenv("GIT_CONFIG_GLOBAL", "/dev/null")
    patch.setenv("CARGO_HOME", str(Path(home.name) / "cargo"))
    # The compiled solver stays in pytest's cache, so that only the first run waits for it.
    patch.setenv("XDG_CACHE_HOME", str(config.rootpath / ".pytest_cache" / "user"))
    # Without bytecode, each process that a test starts would compile all that it imports.
    patch.delenv("PYTHONDONTWRITEBYTECODE", raising=False)
    patch.setattr(sys, "dont_write_bytecode", False)
    # A process whose files a test limits in size would write half of a module's bytecode, and break every later import.
    compileall.compile_dir(shipped.PACKAGE, quiet=1)
    os.environ.update(orchestration.DEFAULTS)


@pytest.hookimpl(optionalhook=True)
def pytest_xdist_auto_num_workers():
    """One more than the cores, because tests often wait for a server or the disk."""
    return cores() + 1


def pytest_collection_modifyitems(items):
    """Adds the markers by which `make test` chooses, as `selection.py` says.

    The slowest files go first, so that no worker starts one while the others are finishing.
    """
    weights = Counter()
    for item in items:
        name = item.nodeid.removeprefix("tests/").partition("[")[0]
        if name in selection.SLOW_TESTS or not selection.SLOW_FIXTURES.isdisjoint(item.fixturenames):
            item.add_marker(pytest.mark.slow)
            weights[item.path] += 10 if "prefect_home" in item.fixturenames else 1
        elif item.get_closest_marker("slow"):
            weights[item.path] += 0.5
        is_slow_itself = any(marker.name == "slow" for marker in item.own_markers)
        is_in_an_everyday_file = name.partition("::")[0] in selection.EVERYDAY_FILES
        if name in selection.REAL_RUNS:
            item.add_marker(pytest.mark.real_run(selection.REAL_RUNS[name]))
        elif name in selection.EVERYDAY_TESTS or (is_in_an_everyday_file and not is_slow_itself):
            item.add_marker(pytest.mark.everyday)
    items.sort(key=lambda item: (-weights[item.path], item.path))


@pytest.fixture(scope="session")
def migrated_database(tmp_path_factory):
    """An empty database of Prefect's, named as our own server names it. Making one is slow, so all workers share it."""
    base = tmp_path_factory.getbasetemp()
    home = (base.parent if "PYTEST_XDIST_WORKER" in os.environ else base) / "migrated"
    database = home / f"cratehouse-prefect-{metadata.version('prefect')}.db"
    with FileLock(home.with_suffix(".lock")):
        if not database.exists():
            home.mkdir(exist_ok=True)
            command = [sys.executable, "-m", "prefect", "server", "database", "upgrade", "--yes"]
            setting = {"PREFECT_SERVER_DATABASE_CONNECTION_URL": f"sqlite+aiosqlite:///{database}"}
            subprocess.run(command, env=os.environ | setting, check=True)
    return database


@pytest.fixture(scope="session")
def prefect_home(migrated_database):
    """`PREFECT_HOME`, for a test that starts a server there."""
    home = Path(os.environ["PREFECT_HOME"])
    if not (home / migrated_database.name).exists():
        shutil.copy(migrated_database, home)
    return home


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


@pytest.fixture(scope="session")
def minio(tmp_path_factory):
    if not shutil.which("minio"):
        pytest.skip("MinIO is not installed")
    with s3_server.Minio(tmp_path_factory.mktemp("minio")) as server:
        yield server


@pytest.fixture
def proxy(minio, tmp_path, monkeypatch):
    """The S3 server, as the product and its child processes find it. The cache is empty."""
    with s3_server.Proxy(minio.port) as proxy:
        monkeypatch.setenv("AWS_ENDPOINT_URL", proxy.endpoint)
        monkeypatch.setenv("CRATEHOUSE_CACHE", str(tmp_path / "cache"))
        yield proxy


@pytest.fixture
def bucket(proxy, tmp_path):
    return Stored(f"s3://bucket/{uuid4().hex}/crates", tmp_path)


# Playwright keeps an event loop running in this thread, which must end before another file's tests start their own.
@pytest.fixture(scope="module")
def browser():
    from playwright.sync_api import sync_playwright

    named = os.environ.get("CRATEHOUSE_CHROMIUM")
    if not (program := shutil.which(named or "chromium")):
        (pytest.fail if named else pytest.skip)(f"{named or 'Chromium'} is not installed")
    # Chromium would otherwise contact its maker's servers.
    quiet = ("background-networking", "component-update", "sync", "quic", "gpu")
    arguments = ["--no-first-run", *(f"--disable-{name}" for name in quiet)]
    with (
        sync_playwright() as playwright,
        playwright.chromium.launch(executable_path=program, args=arguments) as chromium,
    ):
        yield chromium


@pytest.fixture
def tab(browser):
    """A page of the browser, 1200 pixels wide. A fault of a script, or a load that is refused, fails the test."""
    with browser.new_context(viewport={"width": 1200, "height": 800}) as context:
        faults, page = [], context.new_page()
        page.on("pageerror", faults.append)
        page.on("console", lambda message: message.type == "error" and faults.append(message.text))
        yield page
        assert faults == []


@pytest.fixture
def inbox(monkeypatch):
    with Inbox() as inbox:
        monkeypatch.setenv("CRATEHOUSE_NOTIFY", inbox.url)
        yield inbox
