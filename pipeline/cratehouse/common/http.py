"""Sends HTTP requests with Cratehouse's proxy rules and deadlines."""

import logging
import threading
import time
from collections.abc import Callable, Iterator
from concurrent.futures import Future, wait
from contextlib import closing
from importlib.metadata import version
from typing import TypeVar

import httpx
import socksio

from cratehouse.common import credentials, proxies
from cratehouse.common.errors import CratehouseError
from cratehouse.common.parallel import STOP_POLL_SECONDS, raise_if_stopped

Result = TypeVar("Result")


def new_client(seconds: float) -> httpx.Client:
    """Makes a client that follows redirects. That is safe, as httpx drops `Authorization` when the origin changes."""
    headers = {"User-Agent": f"cratehouse/{version('cratehouse')}"}
    return httpx.Client(headers=headers, timeout=seconds, follow_redirects=True, transport=_Routes())


def send(client: httpx.Client, request: httpx.Request, seconds: float) -> "closing[httpx.Response]":
    """Sends a request, and returns the reply with its body unread. All headers must arrive within `seconds`."""
    return closing(_within(seconds, lambda: client.send(request, stream=True)))


def body(reply: httpx.Response, size: int, seconds: float) -> Iterator[bytes]:
    """The body in pieces of `size` bytes, each of which must arrive within `seconds`."""
    pieces = reply.iter_bytes(size)
    while piece := _within(seconds, lambda: next(pieces, b"")):
        yield piece


def is_worth_retrying(reply: httpx.Response) -> bool:
    return reply.is_server_error or reply.status_code in (408, 425, 429)


def _within(seconds: float, step: Callable[[], Result]) -> Result:
    """Runs one step of a request with a deadline, which httpx lacks: its own timeout starts again with every byte."""
    # A step that is given up ends when its connection is closed.
    outcome: Future[Result] = Future()

    def run() -> None:
        try:
            outcome.set_result(step())
        except Exception as error:
            outcome.set_exception(error)

    threading.Thread(target=run, daemon=True).start()
    deadline = time.monotonic() + seconds
    while not wait([outcome], min(STOP_POLL_SECONDS, seconds)).done:
        raise_if_stopped()
        if time.monotonic() > deadline:
            raise httpx.ReadTimeout(f"timed out after {seconds:g} s with little or nothing received")
    return outcome.result()


class _Routes(httpx.BaseTransport):
    """Chooses the proxy for each request, since a redirect may lead to a host that needs another."""

    def __init__(self) -> None:
        self.transports: dict[str | None, httpx.HTTPTransport] = {}
        self.lock = threading.Lock()

    def handle_request(self, request: httpx.Request) -> httpx.Response:
        proxy = proxies.proxy_for(request.url)
        with self.lock:
            if proxy not in self.transports:
                self.transports[proxy] = _transport(proxy)
        try:
            return self.transports[proxy].handle_request(request)
        except socksio.SOCKSError as error:
            raise httpx.ProxyError(f"the proxy does not speak SOCKS5: {error}") from None
        except httpx.ConnectError as error:
            if "CERTIFICATE_VERIFY_FAILED" not in str(error):
                raise
            raise CratehouseError(
                f"Cannot trust {request.url.host}: {error}. If your company signs its own certificates, set "
                "SSL_CERT_FILE to a file that holds its root certificate."
            ) from None

    def close(self) -> None:
        with self.lock:
            for transport in self.transports.values():
                transport.close()


def _transport(proxy: str | None) -> httpx.HTTPTransport:
    try:
        # GNOME's settings write `socks://`.
        return httpx.HTTPTransport(proxy=proxy and proxy.replace("socks://", "socks5://", 1))
    except (ValueError, httpx.InvalidURL):
        raise CratehouseError(
            f"Cannot use the proxy {credentials.redact(str(proxy))}. Correct HTTPS_PROXY, HTTP_PROXY or ALL_PROXY: "
            "a proxy's address starts with http://, https://, socks5:// or socks5h://."
        ) from None
    except OSError as error:
        raise CratehouseError(f"Cannot read the certificates in SSL_CERT_FILE: {error}. Correct or unset it.") from None


def _redact(record: logging.LogRecord) -> bool:
    record.msg, record.args = credentials.redact(record.getMessage()), ()
    return True


# httpx logs the whole address of each request.
logging.getLogger("httpx").addFilter(_redact)
