"""Reads and writes the objects below one URL, and turns the library's long errors into short messages."""

import hashlib
import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext, suppress
from datetime import datetime, timedelta
from pathlib import Path
from typing import Any, NamedTuple
from urllib.parse import unquote, urlsplit

import tenacity
from filelock import FileLock
from obstore.exceptions import AlreadyExistsError, BaseError, NotSupportedError, PreconditionError
from obstore.store import from_url

from cratehouse.common.errors import CratehouseError
from cratehouse.common.files import flush, writing
from cratehouse.common.locations import HTTP
from cratehouse.storage.aws import settings_for_s3

# How many files are moved at a time.
TRANSFERS = 8
# The library's default limit of 30 s applies to a whole request, which a large file on a slow line would exceed.
_CLIENT = {"connect_timeout": "10s", "read_timeout": "60s", "timeout": "1h"}
# The library's own default would try for three minutes.
_RETRIES = {"max_retries": 5, "backoff": {"init_backoff": timedelta(seconds=0.25)}}
# A larger file is uploaded in pieces, which stay in the bucket unseen if the process is killed.
_LARGEST_PIECE = 64 << 20
_PROBE = "records/probe"
_MOST_ATTEMPTS = 10
# The library does not repeat a conditional write whose connection broke, as MinIO's does after each refusal. Ours may
# all be repeated: a writer that then meets its own record recognises it.
_again_if_cut_off = tenacity.retry(
    retry=tenacity.retry_if_exception(lambda error: "kind: Interrupted" in str(error)),
    stop=tenacity.stop_after_attempt(5),
    wait=tenacity.wait_exponential(0.05),
    reraise=True,
)


class StoreError(CratehouseError):
    """The store could not be reached, refused a request, or does not hold what it should."""


class DamagedFile(StoreError):
    """A file that a snapshot names is missing from the store, or has another content."""


class Listed(NamedTuple):
    size: int
    # By the store's clock.
    modified: datetime


class Store:
    """The objects below one URL. A name is relative to that URL."""

    def __init__(self, url: str, create: bool = False) -> None:
        """With `create`, the folder of a `file://` URL is made if it is missing. A bucket must exist."""
        self.url, parts = url, urlsplit(url)
        self.is_http = parts.scheme in HTTP
        self.folder = Path(unquote(parts.path)) if parts.scheme == "file" else None
        options: dict[str, Any] = {"retry_config": _RETRIES, "client_options": _CLIENT}
        if self.folder:
            options = {"mkdir": create}
        elif self.is_http:
            options["client_options"] = _CLIENT | {"allow_http": True}
        elif parts.scheme == "s3":
            options |= settings_for_s3(_CLIENT)
        with self._explained("open"):
            self._objects: Any = from_url(url, **options)

    @property
    def address(self) -> str:
        """The URL as DuckDB takes it, which is without percent escapes, and a plain path for `file://`."""
        return str(self.folder or unquote(self.url))

    def listing(self, folder: str, after: str = "") -> dict[str, Listed]:
        """Lists the objects in `folder`, or only those whose names sort after `after`. HTTP has no listing."""
        with self._explained("list"):
            found = self._objects.list(folder, offset=after or None).collect()
        return {item["path"]: Listed(item["size"], item["last_modified"]) for item in found}

    def read(self, name: str) -> bytes | None:
        """Returns the content of a small object, or None if there is no such object."""
        with self._explained("read"), suppress(FileNotFoundError):
            return bytes(self._objects.get(name).bytes())
        return None

    def exists(self, name: str) -> bool:
        return self._version(name) is not None

    def checked_pieces(self, name: str) -> Iterator[Any]:
        """Yields the content of an object that is named by its SHA-256. A wrong one raises `DamagedFile` at its end."""
        digest = hashlib.sha256()
        with self._explained("read"):
            try:
                for piece in self._objects.get(name).stream(1 << 20):
                    digest.update(piece)
                    yield piece
            except FileNotFoundError:
                raise DamagedFile(f"{self.url}/{name} is missing") from None
        if digest.hexdigest() != Path(name).stem:
            raise DamagedFile(f"{self.url}/{name} has a wrong checksum")

    def download(self, name: str, target: Path) -> None:
        """Saves an object that is named by its SHA-256, or raises and leaves nothing at `target`."""
        try:
            with writing(target), target.open("wb") as file:
                file.writelines(self.checked_pieces(name))
        except BaseException:
            target.unlink(missing_ok=True)
            raise

    def upload(self, name: str, file: Path) -> None:
        """Stores a file under a name that no other content will ever have."""
        self._put(name, file, "overwrite", "max-age=31536000, immutable", chunk_size=_LARGEST_PIECE, max_concurrency=2)

    def create(self, name: str, content: bytes) -> bool:
        """Stores an object unless one of that name exists, and tells whether it did."""
        return self._put(name, content, "create")

    def replace(self, name: str, content: bytes, is_wanted: Callable[[], bool]) -> bool:
        """Replaces an object, unless another writer has done so since `is_wanted` said yes. Tells whether it did."""
        # A folder has no conditional replacement, so there the writers take turns.
        with FileLock(self.folder / ".lock") if self.folder else nullcontext():
            for _ in range(_MOST_ATTEMPTS):
                condition = "overwrite" if self.folder else self._version(name) or "create"
                if not is_wanted():
                    return False
                if self._put(name, content, condition):
                    return True
        raise StoreError(f"Cannot write {self.url}/{name}: the store says each time that it has just changed.")

    def delete(self, names: list[str]) -> None:
        with self._explained("delete from"), suppress(FileNotFoundError):
            self._objects.delete(names)

    def require_conditional_writes(self) -> None:
        """Refuses a store that carries out a write whose condition is false. Two builds could then both commit."""
        creates_twice = self.create(_PROBE, b"") and self.create(_PROBE, b"")
        if creates_twice or (not self.folder and self._put(_PROBE, b"", {"e_tag": '"0"', "version": "1"})):
            raise StoreError(
                f"{self.url} ignores the conditions of a write (If-None-Match or If-Match), so two builds could "
                "overwrite each other. Use a store that obeys them, or a newer version of this one."
            )

    def _version(self, name: str) -> dict[str, str] | None:
        with self._explained("read"), suppress(FileNotFoundError):
            found = self._objects.head(name)
            return {key: found[key] for key in ("e_tag", "version") if found[key]}
        return None

    def _put(self, name: str, content: bytes | Path, mode: object, caching: str = "no-cache", **options: int) -> bool:
        """Writes an object, and returns False if the store refused because the condition in `mode` did not hold."""
        # Without its type, a browser would save a page instead of showing it.
        kind = {"Content-Type": "text/html; charset=utf-8"} if name.endswith(".html") else {}
        attributes = None if self.folder else {"Cache-Control": caching, **kind}
        with self._explained("write to"):
            try:
                _again_if_cut_off(self._objects.put)(name, content, mode=mode, attributes=attributes, **options)
            except (AlreadyExistsError, PreconditionError):
                return False
        if self.folder:
            # The library does not wait for the disk, and a record must never outlast the files that it names.
            flush(self.folder / name)
            flush((self.folder / name).parent)
        return True

    @contextmanager
    def _explained(self, action: str) -> Iterator[None]:
        try:
            yield
        except (BaseError, OSError, NotImplementedError, ValueError) as error:
            raise StoreError(f"Cannot {action} {self.url}: {_cause(error)}") from None


def _cause(error: Exception) -> str:
    """Picks the cause from the library's error. Its whole text may quote a request with its token or signature."""
    text = str(error)
    # A client that is given no credentials asks the machine's cloud for some, at one of these paths.
    if re.search("/latest/(api|meta-data)/|/computeMetadata/|/metadata/identity/", text):
        return "no credentials were found. Set the store's usual variables."
    code = re.search(r"<Code>(\w+)</Code>", text)
    if status := re.search(r"status code: ((\d{3})[\w ]*)", text):
        said = status[1].strip() + (f" ({code[1]})" if code else "")
        if status[2] in ("401", "403"):
            return f"{said}. Check your credentials, and what they allow."
        if status[2] == "404":
            return f"{said}. Check the name of the bucket, and that it exists."
        return f"{said}. Check the address and the region, or try again later."
    if isinstance(error, NotSupportedError | NotImplementedError):
        return "the store does not support conditional writes."
    if "incorrectly configured region" in text:
        return "the bucket is in another region. Set AWS_REGION."
    reasons = re.findall(r'message: "([\w -]+)"|(TimedOut|Timeout|InvalidCertificate|dns error)', text)
    reason = "".join(reasons[-1]) if reasons else re.sub(r"\?\S*", "", text.partition("\n")[0])[:200]
    return f"{reason}. Check the address, and that this machine can reach it."
