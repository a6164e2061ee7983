"""Reads the Apprise URLs to notify. They are secrets, so they are kept only in an environment variable."""

import logging
import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import TYPE_CHECKING

from cratehouse.common.errors import CratehouseError

if TYPE_CHECKING:
    from apprise import Apprise

VARIABLE = "CRATEHOUSE_NOTIFY"


def use(urls: Sequence[str] | None) -> None:
    """Puts the values of `--notify` into `CRATEHOUSE_NOTIFY`, which scheduled runs inherit, and checks them.

    A URL that Apprise does not know is an error here, before anything runs.
    """
    if urls:
        os.environ[VARIABLE] = " ".join(url.strip().replace(" ", "%20") for url in urls)
    services()


def services() -> dict[str, "Apprise"]:
    """Returns an Apprise sender for each URL in `CRATEHOUSE_NOTIFY`, by URL."""
    urls = os.environ.get(VARIABLE, "").split()
    if not urls:
        return {}
    from apprise import Apprise

    found = {url: Apprise() for url in urls}
    for place, (url, service) in enumerate(found.items(), 1):
        with apprise_warnings():
            is_known = service.add(url)
        if not is_known:
            raise CratehouseError(
                f"Address {place} of --notify or {VARIABLE} is not one that Apprise knows. "
                "Write it like slack://TOKEN/CHANNEL, mailto://USER:PASSWORD@HOST or jsons://HOST/PATH."
            )
    return found


@contextmanager
def apprise_warnings() -> Iterator[list[str]]:
    """Collects Apprise's warnings in a list, and keeps all its records out of the log.

    They quote the secret URLs, and Prefect may store the log.
    """
    logger, warnings = logging.getLogger("apprise"), list[str]()

    def collect(record: logging.LogRecord) -> bool:
        if record.levelno >= logging.WARNING:
            warnings.append(record.getMessage())
        return False

    logger.addFilter(collect)
    try:
        yield warnings
    finally:
        logger.removeFilter(collect)
