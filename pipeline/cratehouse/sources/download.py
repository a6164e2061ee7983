"""Streams a file over HTTP without storing it."""

import io
from collections.abc import Iterator
from contextlib import contextmanager
from typing import IO, Any

import httpx

from cratehouse.common import credentials, http
from cratehouse.common.errors import CratehouseError, TransientError

_TIMEOUT = httpx.Timeout(300, connect=30)
_PERMANENT = (httpx.InvalidURL, httpx.UnsupportedProtocol, httpx.TooManyRedirects, httpx.DecodingError)


def remote_fingerprint(url: str) -> str:
    """What the server says of the file's version. Empty if it says nothing."""
    with _request("HEAD", url) as response:
        if response.is_success:
            return _fingerprint(url, response)
    # Some servers, and all presigned addresses, answer only GET. The body is left unread.
    with _get(url) as response:
        return _fingerprint(url, response)


@contextmanager
def download(url: str) -> Iterator[IO[bytes]]:
    with _get(url) as response:
        yield io.BufferedReader(_Chunks(response.iter_bytes()), 1 << 20)


@contextmanager
def _get(url: str) -> Iterator[httpx.Response]:
    with _request("GET", url) as response:
        if response.status_code != httpx.codes.OK:
            raise _failure(
                url, f"HTTP {response.status_code} {response.reason_phrase}", http.is_worth_retrying(response)
            )
        yield response


@contextmanager
def _request(method: str, url: str) -> Iterator[httpx.Response]:
    headers = {"Accept-Encoding": "identity"}
    try:
        with (
            http.new_client(_TIMEOUT) as client,
            client.stream(method, credentials.reveal(url), headers=headers) as response,
        ):
            yield response
    except (httpx.HTTPError, httpx.InvalidURL) as error:
        cause = credentials.redact(str(error)) or type(error).__name__
        raise _failure(url, cause, not isinstance(error, _PERMANENT)) from None


def _fingerprint(url: str, response: httpx.Response) -> str:
    version = response.headers.get("ETag") or response.headers.get("Last-Modified")
    return f"{url} {version}" if version else ""


def _failure(url: str, cause: str, may_pass: bool) -> CratehouseError:
    failure = TransientError if may_pass else CratehouseError
    return failure(f"Cannot fetch {url}: {cause}\nCheck the address, your credentials and the network.")


class _Chunks(io.RawIOBase):
    def __init__(self, chunks: Iterator[bytes]) -> None:
        self.chunks = filter(None, chunks)
        self.rest = memoryview(b"")

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        rest = self.rest or memoryview(next(self.chunks, b""))
        size = min(len(buffer), len(rest))
        buffer[:size], self.rest = rest[:size], rest[size:]
        return size
