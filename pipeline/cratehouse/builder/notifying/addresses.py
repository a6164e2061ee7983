"""The Apprise URLs to send to. Each is a secret, so it lives only in the environment, which scheduled runs inherit."""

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
    """The values of `--notify` replace the variable's. A wrong one is refused here, before anything runs."""
    if urls:
        os.environ[VARIABLE] = " ".join(url.strip().replace(" ", "%20") for url in urls)
    services()


def services() -> dict[str, "Apprise"]:
    """By URL."""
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
    """Collects them, and lets nothing of Apprise's log through. It quotes addresses, and Prefect may keep it."""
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
