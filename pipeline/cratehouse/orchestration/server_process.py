"""Prefect's server on an inherited socket. It ends when its standard input does, so it cannot outlive its parent."""

import gc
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
    # Loading makes many objects and little garbage. Looking for cycles less often saves a seventh of its time.
    gc.set_threshold(50_000)
    from prefect.server.api.server import create_app

    app = create_app(ephemeral=mode == "temporary", final=True)
    server = _Server(uvicorn.Config(app, log_level="error", lifespan="on", timeout_graceful_shutdown=5))
    server.run([socket.socket(fileno=int(descriptor))])


if __name__ == "__main__":
    main(*sys.argv[1:])
