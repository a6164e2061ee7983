"""Sends one message to one address, in a length that its service takes."""

import re
from collections.abc import Iterable
from typing import TYPE_CHECKING, Any
from urllib.parse import unquote

from cratehouse.builder.notifying.addresses import apprise_warnings
from cratehouse.builder.notifying.message import Message

if TYPE_CHECKING:
    from apprise import Apprise

# The HTTP statuses with which a service refuses the text itself. Apprise gives the status only in its warning.
_REFUSED_TEXT = re.compile(r"\b(400|413|414|422)\b")


def send(url: str, service: "Apprise", versions: Iterable[Message]) -> str | None:
    """Sends the first message among `versions`, which get ever shorter, that fits the service's limit on length.

    Returns None on success, and otherwise the cause of the failure. Apprise cannot know the limit of a user's own
    server, so a refused text is tried again at half its length.
    """
    from apprise import OverflowMode

    plugin: Any = service[0]
    # With `overflow=split` in the address, the user has asked for several messages instead.
    room = float("inf") if plugin.overflow_mode == OverflowMode.SPLIT else plugin.body_maxlen
    if plugin.overflow_mode == OverflowMode.UPSTREAM:
        plugin.overflow_mode = OverflowMode.TRUNCATE
    *longer, shortest = versions
    while True:
        message = next((version for version in longer if _size(plugin, version) <= room), shortest)
        with apprise_warnings() as warnings:
            if service.notify(message.body, message.title, message.type, body_format="text"):
                return None
        cause = " ".join(dict.fromkeys(warnings)) or "The service did not accept it."
        if message is shortest or not _REFUSED_TEXT.search(cause):
            return _without_address(cause, url)
        room = _size(plugin, message) // 2


def _size(plugin: Any, message: Message) -> int:
    """Measures a message as the strictest service would: in bytes, with its title, and after escaping."""
    from apprise.conversion import convert_between

    text = f"# {message.title}\r\n{message.body}"
    return len(convert_between("text", plugin.resolve_format("text"), text).encode())  # type: ignore[no-untyped-call]


def _without_address(text: str, url: str) -> str:
    """Masks every part of `url` in a text, since any may be its secret. Parts of up to three characters stay."""
    parts = re.split(r"[/:@?&=,#]", url.partition("://")[2])
    for part in sorted({*parts, *map(unquote, parts)}, key=len, reverse=True):
        text = text.replace(part, "***") if len(part) > 3 else text
    return text
