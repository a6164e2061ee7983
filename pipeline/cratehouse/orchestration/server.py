"""Finds the Prefect server that the user configured, or runs one on 127.0.0.1 for as long as it is needed."""

import os
import re
import socket
import subprocess
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager

import httpx
import prefect
from filelock import FileLock
from prefect.settings import PREFECT_API_URL, PREFECT_UI_URL, Settings, get_current_settings, temporary_settings

from cratehouse.common import credentials, proxies
from cratehouse.common.errors import CratehouseError
from cratehouse.common.terminal import log

_HOST = "127.0.0.1"
_START_SECONDS, _STOP_SECONDS = 180, 20
# The shell becomes the command in its arguments, and leaves a child that sends SIGTERM to both of them when standard
# input is closed. The kernel closes it when we end, so the server stops even if we are killed with SIGKILL.
_UNTIL_INPUT_CLOSES = 'exec 3<&0; (read line <&3; kill 0) & exec "$@"'


class OwnServer:
    """A `prefect server start` process. With a `port` it has a UI and a scheduler. Otherwise it only records runs.

    Creating this object launches the process. Call `wait_until_started` before the first request.
    """

    def __init__(self, port: int | None) -> None:
        settings = get_current_settings()
        settings.home.mkdir(parents=True, exist_ok=True)
        # Servers start one at a time, because two that create the database at once both fail.
        self.start_lock = FileLock(settings.home / "cratehouse-server.lock")
        self.start_lock.acquire()
        self.port = _free_port(port or 0)
        self.address = f"http://{_HOST}:{self.port}"
        self.log = settings.home / "cratehouse-server.log"
        command = [sys.executable, "-P", "-m", "prefect", "--no-prompt", "server", "start"]
        command += [f"--host={_HOST}", f"--port={self.port}"]
        with self.log.open("ab") as errors:
            self.log_start = errors.tell()
            # In a session of its own it does not get Ctrl-C, and so can still record how the run ended.
            self.process = subprocess.Popen(
                ["/bin/sh", "-c", _UNTIL_INPUT_CLOSES, "sh", *command],
                stdin=subprocess.PIPE,
                stdout=subprocess.DEVNULL,
                stderr=errors,
                env=self._environment(settings, only_records=port is None),
                start_new_session=True,
            )

    def wait_until_started(self) -> None:
        _wait_until(lambda: self.process.poll() is not None or self._is_listening(), _START_SECONDS)
        self.start_lock.release()
        self.require_running()

    def require_running(self) -> None:
        """Raises `CratehouseError` if the process has ended, with the last exception in its log as the cause."""
        if self.process.poll() is not None:
            output = self.log.read_bytes()[self.log_start :].decode(errors="replace")
            errors = re.findall(r"^[\w.]+Error: .*", output, re.MULTILINE)
            cause = credentials.redact(f" ({errors[-1]})") if errors else ""
            raise CratehouseError(
                f"Prefect's server stopped{cause}. Its log is {self.log}. Set PREFECT_HOME to a new folder, or use "
                "`build --direct`, which needs no server."
            )

    def stop(self) -> None:
        """Stops the Prefect server, after it has received the logs and events that were still to be sent to it."""
        try:
            if self._is_listening():
                deliver_logs_and_events()
        except httpx.HTTPError as error:
            log.warning(f"Prefect's record of the run may be incomplete: {error}")
        try:
            self.process.communicate(timeout=_STOP_SECONDS)
        except subprocess.TimeoutExpired:
            self.process.kill()

    def _is_listening(self) -> bool:
        with socket.socket() as probe:
            return probe.connect_ex((_HOST, self.port)) == 0

    def _environment(self, settings: Settings, only_records: bool) -> dict[str, str]:
        """Returns the environment of the server's process, in which the user's settings win over our defaults."""
        defaults = {
            # By default any web page may call the API, and the UI is unpacked into site-packages.
            "PREFECT_SERVER_API_CORS_ALLOWED_ORIGINS": f"{self.address},http://localhost:{self.port}",
            "PREFECT_SERVER_UI_STATIC_DIRECTORY": str(settings.home / "ui"),
            "PREFECT_SERVER_UI_API_URL": "/api",
            "PREFECT_SERVER_UI_SHOW_PROMOTIONAL_CONTENT": "false",
            # A server that stops writes the batches that it has begun, and drops the events that wait behind them.
            # So a batch has room for a whole run, and is written after a short time.
            "PREFECT_SERVER_SERVICES_TASK_RUN_RECORDER_BATCH_SIZE": "10000",
            "PREFECT_SERVER_SERVICES_TASK_RUN_RECORDER_FLUSH_INTERVAL": "1",
            "PREFECT_SERVER_SERVICES_EVENT_PERSISTER_BATCH_SIZE": "10000",
            "PREFECT_SERVER_SERVICES_EVENT_PERSISTER_FLUSH_INTERVAL": "0.25",
        }
        if only_records:
            defaults |= {
                "PREFECT_SERVER_UI_ENABLED": "false",
                "PREFECT_SERVER_SERVICES_SCHEDULER_ENABLED": "false",
                "PREFECT_SERVER_REGISTER_BLOCKS_ON_START": "false",
                "PREFECT_SERVER_MEMOIZE_BLOCK_AUTO_REGISTRATION": "false",
            }
        # Prefect's clean-up removes the old runs of every flow, so it stays off in a database that the user chose.
        if settings.server.database.model_fields_set.isdisjoint({"connection_url", "driver", "password"}):
            # A Prefect cannot open a database that a newer one has migrated, so each version has its own.
            database = settings.home / f"cratehouse-prefect-{prefect.__version__}.db"
            defaults |= {
                "PREFECT_SERVER_DATABASE_CONNECTION_URL": f"sqlite+aiosqlite:///{database}",
                "PREFECT_SERVER_SERVICES_DB_VACUUM_ENABLED": "events,flow_runs",
            }
        return defaults | settings.server.to_environment_variables(exclude_unset=True) | dict(os.environ)


@contextmanager
def configured_or_own(port: int | None = None) -> Iterator[OwnServer | None]:
    """Yields None if the user has configured a server. Otherwise launches one, points Prefect at it, and yields it."""
    if get_current_settings().api.url:
        yield None
        return
    log.info("Starting Prefect." + (" --direct skips this." if port is None else ""))
    server = OwnServer(port)
    # Scheduled runs are new processes, which read the environment.
    os.environ["PREFECT_API_URL"] = api = f"{server.address}/api"
    proxies.exempt(httpx.URL(api))
    with temporary_settings({PREFECT_API_URL: api, PREFECT_UI_URL: server.address}):
        try:
            yield server
        except CratehouseError:
            # If the server has died, that is the cause to report.
            server.require_running()
            raise
        finally:
            server.stop()


def require_answer() -> None:
    """Raises `CratehouseError` if the configured Prefect server does not answer, or refuses us.

    Without a configured server there is nothing to check, because Prefect then starts a temporary one.
    """
    proxies.hide_from_httpx_what_it_cannot_read()
    address = get_current_settings().api.url
    if not address:
        return
    try:
        if proxies.is_exempt(url := httpx.URL(address)):
            proxies.exempt(url)  # Prefect's clients do not know that NO_PROXY may name a whole network.
        with prefect.get_client({"timeout": httpx.Timeout(_START_SECONDS, connect=10)}, sync_client=True) as client:
            client.read_flows(limit=1)
    except OSError as error:
        raise CratehouseError(f"Cannot read the certificates in SSL_CERT_FILE: {error}. Correct or unset it.") from None
    except (httpx.HTTPError, httpx.InvalidURL, ValueError) as error:
        cause = f"HTTP {error.response.status_code}" if isinstance(error, httpx.HTTPStatusError) else error
        raise CratehouseError(
            credentials.redact(
                f"Cannot use the Prefect server at {address}: {cause}. Start it, or correct or unset "
                "PREFECT_API_URL in the environment or your Prefect profile. `build --direct` needs no server."
            )
        ) from None


def deliver_logs_and_events() -> None:
    """Waits until the server has the logs and events that Prefect sends in the background. Task runs travel as events.

    Events are sent in order, so all have arrived once the server shows one more that we send after them.
    """
    # Imported here, so that the server can be launched before these have loaded.
    from prefect.events import emit_event
    from prefect.events.filters import EventFilter, EventIDFilter
    from prefect.logging.handlers import APILogHandler

    last = emit_event("cratehouse.events.sent", {"prefect.resource.id": "cratehouse"})
    APILogHandler().flush()
    if last:
        with prefect.get_client(sync_client=True) as client:
            wanted = EventFilter(id=EventIDFilter(id=[last.id]))
            _wait_until(lambda: client.read_events(wanted, limit=1).events, _STOP_SECONDS)


def _free_port(port: int) -> int:
    """Returns `port` if nothing listens on it, or any free port if it is 0."""
    try:
        with socket.create_server((_HOST, port)) as listener:
            return int(listener.getsockname()[1])
    except OSError as error:
        raise CratehouseError(
            f"Cannot listen on {_HOST}:{port}: {os.strerror(error.errno or 0)}. Choose another --port, or set "
            "PREFECT_API_URL to use a Prefect server that is already running."
        ) from error


def _wait_until(condition: Callable[[], object], seconds: float) -> None:
    """Returns when `condition` gives a true value, or after `seconds` at the latest."""
    deadline = time.monotonic() + seconds
    while not condition() and time.monotonic() < deadline:
        time.sleep(0.05)
