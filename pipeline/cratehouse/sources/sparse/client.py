"""Cargo's sparse protocol over HTTP: credentials, conditional requests and retries."""

import os
import re
import threading
import time
from contextlib import suppress
from datetime import UTC, datetime
from email.utils import parsedate_to_datetime

import httpx
import msgspec
import tenacity
import webencodings

from cratehouse.common import credentials, http
from cratehouse.common.errors import CratehouseError, TransientError
from cratehouse.sources.sparse.store import Fetched

CONFIG = "config.json"
TOKEN_VARIABLE = "CRATEHOUSE_REGISTRY_TOKEN"

ATTEMPTS = 5
FIRST_PAUSE_SECONDS = 0.5
# The headers, and then each piece of the body, must arrive in this time.
TIMEOUT_SECONDS = 30.0
_PIECE = 64 << 10
LONGEST_PAUSE_SECONDS = 300
MOST_BYTES = 256 << 20
_NO_SUCH_FILE = (404, 410, 451)


class _Config(msgspec.Struct, rename="kebab"):
    dl: str
    auth_required: bool | None = None


class _Refused(CratehouseError):
    """Raised when the registry answers HTTP 401, so that the request can be sent again with a token."""


def find_token(registry: str, is_only_registry: bool) -> str | None:
    """Returns the token for a registry from the environment, or None.

    Cargo's variables tie a token to an address. CRATEHOUSE_REGISTRY_TOKEN names none, so it counts only where the build
    has a single sparse registry.
    """
    variable = TOKEN_VARIABLE if is_only_registry else None
    for name, index in os.environ.items():
        if re.fullmatch(r"CARGO_REGISTRIES_\w+_INDEX", name) and index.rstrip("/") == registry.rstrip("/"):
            paired = name.removesuffix("INDEX") + "TOKEN"
            variable = paired if paired in os.environ else variable
    token = os.environ.get(variable, "").strip() if variable else ""
    # The HTTP library would quote a bad header in its error.
    if not (token.isascii() and token.isprintable()):
        raise CratehouseError(f"{variable} holds a character that cannot stand in an HTTP header. Set it again.")
    return token or None


class Client:
    """Fetches the files of one sparse registry, for all the threads of a crawl.

    A pause that the server asks for, or a failure, applies to every thread.
    """

    def __init__(self, name: str, token: str | None) -> None:
        url = httpx.URL()
        with suppress(httpx.InvalidURL):
            url = httpx.URL(credentials.reveal(name).removeprefix("sparse+"))
        if url.scheme not in ("http", "https") or not url.host or url.query or url.fragment:
            raise CratehouseError(
                f"{name} is not a sparse registry's address. Write it like sparse+https://host/index/"
            )
        self.base = str(url.copy_with(userinfo=b"")).rstrip("/") + "/"
        self.token = token
        self.not_before = 0.0
        self.failure: CratehouseError | None = None
        self.failed = threading.Event()
        self.http = http.new_client(TIMEOUT_SECONDS)
        self.http.headers["Cargo-Protocol"] = "version=1"
        if url.userinfo:
            self.http.auth = (url.username, url.password)

    def close(self) -> None:
        self._give_up(CratehouseError("The crawl was stopped."))
        self.http.close()

    def fetch_config(self, held: Fetched | None) -> Fetched:
        """Fetches the registry's `config.json`, which must be done before any crate is fetched.

        The token is sent only to a registry that asks for one. `held` is the copy from the last fetch.
        """
        try:
            file = self._retrying(CONFIG, held)
        except _Refused:
            if not self.token:
                raise
            self.http.headers["Authorization"] = self.token
            file = self._retrying(CONFIG, held)
        try:
            config = msgspec.json.decode(file.content.removeprefix(b"\xef\xbb\xbf"), type=_Config)
        except (msgspec.DecodeError, UnicodeDecodeError) as error:
            cause = f"is not a registry's ({error})" if file.content else "does not exist"
            raise CratehouseError(f"{self.base}{CONFIG} {cause}. Check the registry's address.") from error
        if config.auth_required and self.token:
            self.http.headers["Authorization"] = self.token
        return file

    def fetch_crate(self, path: str, held: Fetched | None) -> Fetched:
        try:
            return self._retrying(path, held)
        except CratehouseError as error:
            raise self._give_up(error) from None

    def _give_up(self, cause: CratehouseError) -> CratehouseError:
        """Stops every thread's requests and pauses, and returns the error that first made the crawl fail."""
        self.failure = self.failure or cause
        self.failed.set()
        return self.failure

    def _retrying(self, path: str, held: Fetched | None) -> Fetched:
        retrying = tenacity.Retrying(
            retry=tenacity.retry_if_exception_type(TransientError),
            stop=tenacity.stop_after_attempt(ATTEMPTS) | tenacity.stop_when_event_set(self.failed),
            wait=tenacity.wait_exponential(FIRST_PAUSE_SECONDS) + tenacity.wait_random(0, FIRST_PAUSE_SECONDS),
            sleep=tenacity.sleep_using_event(self.failed),
            reraise=True,
        )
        try:
            return retrying(self._attempt, self.base + path, held)
        except TransientError:
            # The flow retries the whole task, and must not come back sooner than the server asked either.
            self._wait_for_server()
            raise

    def _wait_for_server(self) -> None:
        while (pause := self.not_before - time.monotonic()) > 0 and not self.failed.wait(pause):
            pass

    def _attempt(self, url: str, held: Fetched | None) -> Fetched:
        self._wait_for_server()
        if self.failure:
            raise self.failure
        condition = {}
        if held and held.etag:
            condition = {b"If-None-Match": held.etag}
        elif held and held.last_modified:
            condition = {b"If-Modified-Since": held.last_modified}
        try:
            with http.send(self.http, self.http.build_request("GET", url, headers=condition), TIMEOUT_SECONDS) as reply:
                if reply.status_code == 200:
                    return _receive(url, reply, held)
                # A connection is reused only once its reply has been read.
                _body(url, reply)
        except (httpx.TransportError, httpx.DecodingError) as error:
            raise _transient(url, str(error) or type(error).__name__) from error
        except (httpx.TooManyRedirects, httpx.InvalidURL) as error:
            raise CratehouseError(f"Cannot follow the redirects of {url}. Check the registry's address.") from error
        if reply.status_code == 304 and held and condition:
            return held
        if reply.status_code in _NO_SUCH_FILE:
            return Fetched(is_gone=True)
        raise self._error_for(url, reply)

    def _error_for(self, url: str, reply: httpx.Response) -> CratehouseError:
        status = f"HTTP {reply.status_code} {httpx.codes.get_reason_phrase(reply.status_code)}".strip()
        if reply.status_code == 401:
            remedy = (
                "The registry refused the credentials. Check them."
                if "Authorization" in reply.request.headers
                else f"Put the registry's token in {TOKEN_VARIABLE} or, with several sparse sources, in Cargo's "
                "CARGO_REGISTRIES_<NAME>_TOKEN beside CARGO_REGISTRIES_<NAME>_INDEX."
            )
            return _Refused(f"Cannot fetch {url}: {status}. {remedy}")
        if not http.is_worth_retrying(reply):
            return CratehouseError(f"Cannot fetch {url}: {status}. Check the address and your access to it.")
        pause = _seconds(reply.headers.get("Retry-After", ""))
        if pause > LONGEST_PAUSE_SECONDS:
            return CratehouseError(
                f"Cannot fetch {url}: {status}. The registry asks to wait {pause:.0f} s. Build then."
            )
        self.not_before = max(self.not_before, time.monotonic() + pause)
        return _transient(url, status)


def _receive(url: str, reply: httpx.Response, held: Fetched | None) -> Fetched:
    content = _body(url, reply)
    # Without a length or chunks, HTTP cannot tell a broken connection from the end, and lost lines are deletions.
    unframed = "Content-Length" not in reply.headers and "Transfer-Encoding" not in reply.headers
    if unframed and _looks_cut(content, held.content if held else b""):
        raise _transient(url, "the reply was cut short")
    if not url.endswith(f"/{CONFIG}"):
        _require_index_lines(url, content, held)
    headers = {name.lower(): value for name, value in reply.headers.raw}
    return Fetched(content, headers.get(b"etag"), headers.get(b"last-modified"))


def _require_index_lines(url: str, content: bytes, held: Fetched | None) -> None:
    """Raises a transient error unless a reply looks like a crate's index file.

    A proxy or a login page may answer 200 in the registry's place, which must not read as deleted releases.
    """
    text = webencodings.decode(content, webencodings.UTF8)[0].strip()
    if not text and held and held.content.strip():
        raise _transient(url, "the reply is empty, though the crate had releases")
    if text and (text.startswith("<") or '"vers"' not in text):
        raise _transient(url, "the reply holds no index line, and may be a login or error page")


def _body(url: str, reply: httpx.Response) -> bytes:
    content = bytearray()
    for chunk in http.body(reply, _PIECE, TIMEOUT_SECONDS):
        content += chunk
        if len(content) > MOST_BYTES:
            raise CratehouseError(f"{url} is larger than {MOST_BYTES >> 20} MiB. Check that it is a registry index.")
    return bytes(content)


def _looks_cut(content: bytes, before: bytes) -> bool:
    """Whether a reply seems to be cut short: it is only the start of the file `before`, or ends inside a JSON value."""
    if before.startswith(content) and before[len(content) :].strip():
        return True
    if content.endswith(b"\n"):
        return False
    for last_value in (content.rpartition(b"\n")[2], content):
        with suppress(msgspec.DecodeError, RecursionError):
            msgspec.json.decode(last_value, type=msgspec.Raw)
            return False
    return True


def _seconds(retry_after: str) -> float:
    """Returns the seconds that a `Retry-After` header asks to wait. The header is a number or a date."""
    if retry_after.isdecimal():
        return float(retry_after)
    with suppress(ValueError):
        date = parsedate_to_datetime(retry_after)
        return (date.replace(tzinfo=date.tzinfo or UTC) - datetime.now(UTC)).total_seconds()
    return 0


def _transient(url: str, cause: str) -> TransientError:
    return TransientError(f"Cannot fetch {url}: {cause}. Check the network and the registry, and build again.")
