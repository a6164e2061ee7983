"""Streams a file over HTTP without storing it."""

import io
from collections.abc import Iterator
from contextlib import contextmanager

import httpx

from cratehouse.common import credentials, http
from cratehouse.common.errors import CratehouseError, TransientError
from cratehouse.common.streams import ChunkStream

# The headers, and then each piece of the body, must arrive in this time.
TIMEOUT_SECONDS = 120.0
_PIECE = 1 << 20
_PERMANENT = (httpx.InvalidURL, httpx.UnsupportedProtocol, httpx.TooManyRedirects, httpx.DecodingError)


def remote_fingerprint(url: str) -> str:
    """Returns a text that changes with the file at `url`, or an empty one if the server sends no ETag or date."""
    with _request("HEAD", url) as reply:
        if reply.is_success:
            return _fingerprint(url, reply)
    # Some servers, and all presigned addresses, answer only GET. The body is left unread.
    with _request("GET", url) as reply:
        return _fingerprint(url, reply)


@contextmanager
def download(url: str) -> Iterator[io.BufferedReader]:
    with _request("GET", url) as reply:
        yield io.BufferedReader(ChunkStream(http.body(reply, _PIECE, TIMEOUT_SECONDS)), _PIECE)


@contextmanager
def _request(method: str, url: str) -> Iterator[httpx.Response]:
    address, headers = credentials.reveal(url), {"Accept-Encoding": "identity"}
    try:
        with (
            http.new_client(TIMEOUT_SECONDS) as client,
            http.send(client, client.build_request(method, address, headers=headers), TIMEOUT_SECONDS) as reply,
        ):
            if method == "GET" and reply.status_code != httpx.codes.OK:
                raise _failure(url, f"HTTP {reply.status_code} {reply.reason_phrase}", http.is_worth_retrying(reply))
            yield reply
    except (httpx.HTTPError, httpx.InvalidURL) as error:
        cause = credentials.redact(str(error)) or type(error).__name__
        raise _failure(url, cause, not isinstance(error, _PERMANENT)) from None


def _fingerprint(url: str, reply: httpx.Response) -> str:
    version = reply.headers.get("ETag") or reply.headers.get("Last-Modified")
    return f"{url} {version}" if version else ""


def _failure(url: str, cause: str, may_pass: bool) -> CratehouseError:
    failure = TransientError if may_pass else CratehouseError
    return failure(f"Cannot fetch {url}: {cause}\nCheck the address, your credentials and the network.")
