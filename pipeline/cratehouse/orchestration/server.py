"""Finds the Prefect server that the user configured, or runs one on 127.0.0.1 for as long as it is needed."""

import os
import re
import socket
import subprocess
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import httpx
from prefect.settings import PREFECT_API_URL, PREFECT_UI_URL, get_current_settings, temporary_settings

from cratehouse.common import credentials, proxies
from cratehouse.common.errors import CratehouseError
from cratehouse.common.terminal import log
from cratehouse.orchestration.server_database import database_settings

_HOST = "127.0.0.1"
_STOP_SECONDS = 20


class OwnServer:
    """The port listens from the start, so a request made while the server is loading waits for its answer."""

    def __init__(self, port: int | None) -> None:
        home = get_current_settings().home
        home.mkdir(parents=True, exist_ok=True)
        try:
            listener = socket.create_server((_HOST, port or 0))
        except OSError as error:
            cause = os.strerror(error.errno) if error.errno else error
            raise CratehouseError(
                f"Cannot listen on {_HOST}:{port}: {cause}. Choose another --port, or set PREFECT_API_URL to use a "
                "Prefect server that is already running."
            ) from error
        self.port: int = listener.getsockname()[1]
        self.address = f"http://{_HOST}:{self.port}"
        self.log = home / "cratehouse-server.log"
        command = [sys.executable, "-P", "-m", "cratehouse.orchestration.server_process", str(listener.fileno())]
        with listener, self.log.open("ab") as output:
            self.log_start = output.tell()
            # In a session of its own it does not get Ctrl-C, and so can still record how the run ended.
            self.process = subprocess.Popen(
                [*command, "temporary" if port is None else "full"],
                stdin=subprocess.PIPE,
                stdout=output,
                stderr=output,
                pass_fds=[listener.fileno()],
                env=self._environment(home, with_ui=port is not None),
                start_new_session=True,
            )

    def require_running(self) -> None:
        if self.process.poll() is not None:
            errors = re.findall(
                r"^[\w.]+Error: .*", self.log.read_bytes()[self.log_start :].decode(errors="replace"), re.MULTILINE
            )
            cause = credentials.redact(f" ({errors[-1]})") if errors else ""
            raise CratehouseError(
                f"Prefect's server stopped{cause}. Its log is {self.log}. Set PREFECT_HOME to a new folder, or use "
                "`build --direct`, which needs no server."
            )

    def stop(self) -> None:
        try:
            self.process.communicate(timeout=_STOP_SECONDS)
        except subprocess.TimeoutExpired:
            self.process.kill()
            self.process.wait()

    def _environment(self, home: Path, with_ui: bool) -> dict[str, str]:
        # By default any web page may call the API, and the UI is unpacked into site-packages.
        origins = f"{self.address},http://localhost:{self.port}"
        defaults = {
            "PREFECT_SERVER_API_CORS_ALLOWED_ORIGINS": origins,
            "PREFECT_SERVER_UI_STATIC_DIRECTORY": str(home / "ui"),
            "PREFECT_SERVER_UI_API_URL": "/api",
            "PREFECT_SERVER_UI_SHOW_PROMOTIONAL_CONTENT": "false",
        }
        return defaults | dict(os.environ) | {"PREFECT_SERVER_UI_ENABLED": str(with_ui)} | database_settings(home)


@contextmanager
def configured_or_own(port: int | None = None) -> Iterator[OwnServer | None]:
    """Our own server has a UI and a scheduler only if it is given a `port`."""
    if get_current_settings().api.url:
        yield None
        return
    log.info("Starting Prefect." + (" --direct skips this." if port is None else ""))
    server = OwnServer(port)
    try:
        # Scheduled runs are new processes, which read the environment.
        os.environ["PREFECT_API_URL"] = api = f"{server.address}/api"
        proxies.exempt(httpx.URL(api))
        with temporary_settings({PREFECT_API_URL: api, PREFECT_UI_URL: server.address}):
            try:
                yield server
            except Unreachable:
                server.require_running()
                raise
            finally:
                if server.process.poll() is None:
                    _deliver_logs_and_events()
    finally:
        server.stop()


class Unreachable(CratehouseError):
    """The Prefect server does not answer, or refuses us."""


def require_answer() -> None:
    """Passes where no server is configured, because Prefect then starts a temporary one."""
    from prefect.client.orchestration import get_client

    proxies.hide_from_httpx_what_it_cannot_read()
    settings = get_current_settings()
    if not settings.api.url:
        return
    timeout = httpx.Timeout(settings.server.ephemeral.startup_timeout_seconds, connect=10)
    try:
        if proxies.is_exempt(url := httpx.URL(settings.api.url)):
            proxies.exempt(url)  # Prefect's clients do not know that NO_PROXY may name a whole network.
        with get_client({"timeout": timeout}, sync_client=True) as client:
            client.read_flows(limit=1)
    except OSError as error:
        raise CratehouseError(f"Cannot read the certificates in SSL_CERT_FILE: {error}. Correct or unset it.") from None
    except (httpx.HTTPError, httpx.InvalidURL, ValueError) as error:
        cause = f"HTTP {error.response.status_code}" if isinstance(error, httpx.HTTPStatusError) else error
        raise Unreachable(
            credentials.redact(
                f"Cannot use the Prefect server at {settings.api.url}: {cause}. Start it, or correct or unset "
                "PREFECT_API_URL in the environment or your Prefect profile. `build --direct` needs no server."
            )
        ) from None


def _deliver_logs_and_events() -> None:
    from prefect.events.worker import EventsWorker
    from prefect.logging.handlers import APILogWorker

    for worker in (APILogWorker, EventsWorker):
        worker.drain_all(timeout=_STOP_SECONDS)
