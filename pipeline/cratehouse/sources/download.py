"""Streams a file over HTTP without storing it."""

import io
from collections.abc import Iterator
from contextlib import contextmanager
from typing import IO, Any

import httpx

from cratehouse.common import credentials
from cratehouse.common.errors import CratehouseError, TransientError

_PASSING = (408, 425, 429)
_PATIENCE = httpx.Timeout(300, connect=30)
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
            passing = response.is_server_error or response.status_code in _PASSING
            raise _failure(url, f"HTTP {response.status_code} {response.reason_phrase}", passing)
        yield response


@contextmanager
def _request(method: str, url: str) -> Iterator[httpx.Response]:
    headers = {"User-Agent": "cratehouse", "Accept-Encoding": "identity"}
    try:
        with httpx.stream(
            method, credentials.reveal(url), headers=headers, timeout=_PATIENCE, follow_redirects=True
        ) as response:
            yield response
    except (httpx.HTTPError, httpx.InvalidURL) as error:
        cause = credentials.redact(str(error)) or type(error).__name__
        raise _failure(url, cause, not isinstance(error, _PERMANENT)) from None


def _fingerprint(url: str, response: httpx.Response) -> str:
    version = response.headers.get("ETag") or response.headers.get("Last-Modified")
    return f"{url} {version}" if version else ""


def _failure(url: str, cause: str, passing: bool) -> CratehouseError:
    failure = TransientError if passing else CratehouseError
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
