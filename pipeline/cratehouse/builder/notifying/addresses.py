"""The Apprise URLs to send to. Each is a secret, so it lives only in the environment, which scheduled runs inherit."""

import logging
import os
from collections.abc import Sequence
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

    # Apprise's log quotes addresses, and Prefect may be set to collect it.
    logging.getLogger("apprise").disabled = True
    found = {url: Apprise() for url in urls}
    for place, (url, service) in enumerate(found.items(), 1):
        if not service.add(url):
            raise CratehouseError(
                f"Address {place} of --notify or {VARIABLE} is not one that Apprise knows. "
                "Write it like slack://TOKEN/CHANNEL, mailto://USER:PASSWORD@HOST or jsons://HOST/PATH."
            )
    return found
