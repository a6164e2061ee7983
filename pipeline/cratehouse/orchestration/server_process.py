"""Prefect's server on an inherited socket. It ends when its standard input does, so it cannot outlive its parent."""

import os
import socket
import sys
import threading

import uvicorn
from filelock import FileLock
from prefect.settings import get_current_settings


class _Server(uvicorn.Server):
    async def startup(self, sockets: list[socket.socket] | None = None) -> None:
        # Two servers that migrate one database at once both fail.
        with FileLock(get_current_settings().home / "cratehouse-server.lock"):
            await super().startup(sockets)


def main(descriptor: str, mode: str) -> None:
    server = None

    def exit_with_parent() -> None:
        os.read(sys.stdin.fileno(), 1)
        if not server:
            os._exit(0)
        server.should_exit = True

    threading.Thread(target=exit_with_parent, daemon=True).start()
    from prefect.server.api.server import create_app
    from prefect.server.services import db_vacuum, perpetual_services

    # Prefect prunes old runs only in a full server, and a machine that runs `build` from cron never has one.
    for service in perpetual_services.get_perpetual_services():
        service.run_in_ephemeral |= service.function is db_vacuum.schedule_vacuum_tasks
    app = create_app(ephemeral=mode == "temporary", final=True)
    server = _Server(uvicorn.Config(app, log_level="error", lifespan="on", timeout_graceful_shutdown=5))
    server.run([socket.socket(fileno=int(descriptor))])


if __name__ == "__main__":
    main(*sys.argv[1:])
