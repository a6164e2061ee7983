"""The numbered records of a store. The one with the highest number is the state of the warehouse."""

import re
from pathlib import Path
from typing import Annotated

import msgspec

from cratehouse.storage.client import DamagedFile, Listed, Store, StoreError
from cratehouse.warehouse.deliveries import Delivery
from cratehouse.warehouse.last_build import Outcome
from cratehouse.warehouse.layout import part_path
from cratehouse.warehouse.manifest import Manifest, Settings
from cratehouse.warehouse.stored_files import FILES, stored_name

# A copy of the last record at the top of the store, for readers over HTTP, which cannot list the records.
LATEST = "latest.json"
_RECORDS = "records"
_CHECKSUM = r"[0-9a-f]{64}"
_SNAPSHOT_ID = r"[0-9]{6,12}-[0-9]{8}T[0-9]{6}Z"
HOW_TO_REPAIR = "The manual's page on buckets says how to repair it."


class StoredSnapshot(msgspec.Struct, frozen=True):
    """A snapshot in a store: its id, and the checksums by which its manifest and its catalog are named."""

    id: Annotated[str, msgspec.Meta(pattern=rf"\A{_SNAPSHOT_ID}\Z")]
    manifest: Annotated[str, msgspec.Meta(pattern=rf"\A{_CHECKSUM}\Z")]
    catalog: Annotated[str, msgspec.Meta(pattern=rf"\A{_CHECKSUM}\Z")]

    @property
    def manifest_name(self) -> str:
        return stored_name(self.manifest, ".json")

    @property
    def catalog_name(self) -> str:
        return stored_name(self.catalog, ".duckdb")


class Record(msgspec.Struct):
    """Everything about a warehouse that can change. A build commits by creating the record with the next number."""

    number: int
    # The kept snapshots, oldest first. The last is the published one.
    snapshots: list[StoredSnapshot]
    # The remembered options that describe the store and not the warehouse, such as `--http-url`.
    settings: Settings = {}
    # The URL by which the catalog at the top names the files.
    address: str = ""
    # The number of the record that last changed the published snapshot or the address.
    published_in: int = 0
    last_build: Outcome | None = None
    deliveries: dict[str, Delivery] = {}
    # Whether its writer is about to send a message or to delete files, and will then add another record.
    is_busy: bool = False
    # A random text, by which a writer that got no answer can tell whether this record is its own.
    writer: str = ""

    @property
    def is_shared(self) -> bool:
        """Whether the store must hold nothing private, because it is read over HTTP."""
        return "http_url" in self.settings and "private" not in self.settings

    @property
    def published(self) -> StoredSnapshot | None:
        return self.snapshots[-1] if self.snapshots else None


def record_name(number: int) -> str:
    return f"{_RECORDS}/{number:012}.json"


def listed_records(store: Store, after: int = 0) -> dict[int, Listed]:
    """Lists the records whose number is higher than `after`, by number, in order."""
    found = sorted(store.listing(_RECORDS, record_name(after)).items())
    return {int(match[1]): item for name, item in found if (match := re.fullmatch(r"records/(\d{12})\.json", name))}


def listed_files(store: Store) -> dict[str, Listed]:
    """Lists the files that are named by their content, whether or not a snapshot names them."""
    pattern = re.compile(rf"{FILES}/{_CHECKSUM}\.(parquet|json|duckdb)")
    return {name: item for name, item in store.listing(FILES).items() if pattern.fullmatch(name)}


def read_record(store: Store, name: str) -> Record | None:
    try:
        return None if (content := store.read(name)) is None else msgspec.json.decode(content, type=Record)
    except (msgspec.DecodeError, ValueError) as error:
        raise StoreError(f"{store.url}/{name} is damaged: {error}. {HOW_TO_REPAIR}") from None


def last_record(store: Store) -> Record | None:
    """Returns the record with the highest number, or None if nothing was ever written below the store's URL."""
    if store.is_http:
        return read_record(store, LATEST)
    if number := max(listed_records(store), default=0):
        record = read_record(store, record_name(number))
        if not record or record.number != number:
            raise StoreError(f"{store.url}/{record_name(number)} is damaged. {HOW_TO_REPAIR}")
        return record
    if store.exists(LATEST):
        raise StoreError(f"{store.url} has held a warehouse, but its folder `{_RECORDS}` is empty. {HOW_TO_REPAIR}")
    if store.exists("warehouse.duckdb"):
        raise StoreError(
            f"{store.url} holds a warehouse.duckdb that was not published there. Give a data folder as a path, "
            "and bring one into a store with `cratehouse copy`."
        )
    return None


def existing_record(store: Store) -> Record:
    """Returns the store's last record. A store that has none is an error, and never an empty warehouse."""
    if record := last_record(store):
        return record
    raise StoreError(f"There is no warehouse at {store.url}. Check the URL, or run `cratehouse build --data URL`.")


def manifest_bytes(store: Store, snapshot: StoredSnapshot) -> bytes:
    try:
        return b"".join(store.checked_pieces(snapshot.manifest_name))
    except DamagedFile as error:
        raise StoreError(f"{error}. {HOW_TO_REPAIR}") from None


def read_manifest(store: Store, snapshot: StoredSnapshot) -> Manifest:
    return checked_manifest(manifest_bytes(store, snapshot), store, snapshot)


def checked_manifest(content: bytes, store: Store, snapshot: StoredSnapshot) -> Manifest:
    """Decodes a manifest from a store, and refuses it if a name in it could lead out of the snapshot's folder."""
    refusal = f"{store.url}/{snapshot.manifest_name} is not a manifest that Cratehouse wrote"
    try:
        manifest = Manifest.decode(content, store.url)
    except (msgspec.DecodeError, ValueError) as error:
        raise StoreError(f"{refusal}: {error}.") from None
    if manifest.id != snapshot.id:
        raise StoreError(f"{refusal}: it has the wrong id.")
    for entry in manifest.entries:
        has_usual_files = all(
            part.file == str(part_path(Path(), entry.name, number)) and re.fullmatch(_CHECKSUM, part.sha256)
            for number, part in enumerate(entry.parts)
        )
        if not has_usual_files or re.search(r"[/\0]", entry.name):
            raise StoreError(f"{refusal}: the files of `{entry.name}` have names that it does not give.")
    return manifest


def names_of(snapshot: StoredSnapshot, manifest: Manifest) -> set[str]:
    """Returns the names of all files in the store that a snapshot needs."""
    return {snapshot.manifest_name, snapshot.catalog_name, *(stored_name(part.sha256) for part in manifest.parts)}
