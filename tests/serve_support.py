"""Starts and stops `cratehouse serve`."""

import os
import subprocess
import sys
from contextlib import contextmanager, suppress

import psutil

from prefect_api import eventually, has_ended


@contextmanager
def serving(*arguments):
    """Yields the process and the address that it printed."""
    command = [sys.executable, "-m", "cratehouse", "serve", *map(str, arguments)]
    environment = os.environ | {"PREFECT_RUNNER_POLL_FREQUENCY": "1"}
    # httpx fails on both by itself, in the service and in each of its runs.
    environment |= {"all_proxy": "socks4://127.0.0.1:1", "no_proxy": "[::1],fd00::/8,127.0.0.0/8"}
    with psutil.Popen(command, env=environment, stdout=subprocess.PIPE, text=True, start_new_session=True) as service:
        try:
            yield service, service.stdout.readline().removeprefix("Prefect's UI: ").strip()
        finally:
            if service.poll() is None:
                kill(service)


def kill(service):
    for process in (service, *service.children(recursive=True)):
        with suppress(psutil.NoSuchProcess):
            process.kill()


def stop(service, send):
    started = service.children(recursive=True)
    send()
    assert service.wait(120) == 0
    assert eventually(lambda: all(map(has_ended, started)), 30)
