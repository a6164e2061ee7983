"""Lists the inputs that a warehouse was built from, each with its commit or a hash of its content."""

import hashlib
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import TypeVar

import msgspec

from cratehouse.common import credentials
from cratehouse.common.database import Connection, scalar
from cratehouse.common.errors import CratehouseError
from cratehouse.common.files import replacing
from cratehouse.common.locations import advisory_databases
from cratehouse.warehouse.exported import INPUTS_TABLE, is_exported_file, manifest_in
from cratehouse.warehouse.last_build import Outcome, last_ended
from cratehouse.warehouse.layout import DataFolder, NamedData
from cratehouse.warehouse.manifest import Manifest

Kind = TypeVar("Kind")

_DUMP_TABLES = ("crate_metadata", "version_metadata", "crate_owners")


class Input(msgspec.Struct):
    """One input of a build: a source of the index, an advisory database, the user's models, or the database dump."""

    # `source` for a source of the index. Else the build option that named the input, such as `advisories`.
    role: str
    name: str
    kind: str | None = None
    # A git source has a `commit`, and any other input a `content_hash`.
    commit: str | None = None
    content_hash: str | None = None


def snapshot_folder(db: Connection) -> Path:
    """Returns the folder of the snapshot that `db` reads."""
    return Path(scalar(db, "SELECT internal.snapshot_folder()"))


def manifest_of(db: Connection, data: NamedData) -> Manifest:
    """Returns the manifest of the snapshot, or of the exported file, that `db` reads."""
    if is_exported_file(data):
        return manifest_in(db)
    return Manifest.load(snapshot_folder(db))


def ended_build(data: NamedData) -> Outcome | None:
    """Returns the outcome of the last build of a data folder or a store that is no longer running."""
    folder = DataFolder.at(data)
    if not folder.url:
        return last_ended(folder)
    from cratehouse.storage.client import Store
    from cratehouse.storage.records import existing_record

    return existing_record(Store(folder.url)).last_build


def inputs_of(db: Connection, data: NamedData) -> list[Input]:
    """Lists the inputs of the snapshot that `db` reads, each with its commit or content hash.

    Hashing a whole registry takes seconds, so no build does it. A data folder caches the answer.
    """
    if is_exported_file(data):
        return [Input(*row) for row in db.execute(f"FROM {INPUTS_TABLE}").fetchall()]
    manifest, folder = manifest_of(db, data), DataFolder.at(data)
    if folder.url:
        return redacted(_hashed_inputs(db, manifest), list[Input])
    kept = folder.state / "inputs.json"
    with suppress(OSError, ValueError, msgspec.DecodeError):
        snapshot, inputs = msgspec.json.decode(kept.read_bytes(), type=tuple[str, list[Input]])
        if snapshot == manifest.id:
            return inputs
    inputs = redacted(_hashed_inputs(db, manifest), list[Input])
    if folder.is_own:
        with suppress(CratehouseError, OSError), replacing(kept) as draft:
            draft.write_bytes(msgspec.json.encode((manifest.id, inputs)))
    return inputs


def redacted(value: object, kind: type[Kind]) -> Kind:
    """Returns a copy of `value`, of type `kind`, with the passwords and tokens in its URLs masked."""
    return with_texts(value, kind, credentials.redact)


def with_texts(value: object, kind: type[Kind], change: Callable[[str], str]) -> Kind:
    """Returns a copy of `value`, of type `kind`, with `change` applied to every string in it, however nested."""

    def changed(part: object) -> object:
        if isinstance(part, dict):
            return {key: changed(member) for key, member in part.items()}
        if isinstance(part, list | tuple):
            return list(map(changed, part))
        return change(part) if isinstance(part, str) else part

    return msgspec.convert(changed(msgspec.to_builtins(value)), kind)


def _hashed_inputs(db: Connection, manifest: Manifest) -> list[Input]:
    inputs = []
    for number, source in enumerate(manifest.sources):
        # The same records give the same hash, whether they are in a folder, an archive or a cache.
        records = f"SELECT record FROM internal.records WHERE source = {number}"
        content = None if source.revision else _hash_of_texts(db, [records])
        inputs.append(Input("source", source.name, source.kind, source.revision, content))
    for part, location in enumerate(advisory_databases(manifest.settings)):
        if (digest := manifest.inputs.get(f"advisories {part}")) is not None:
            inputs.append(Input("advisories", location, content_hash=digest or "unknown"))
    if name := manifest.settings.get("models"):
        inputs.append(Input("models", name, content_hash=manifest.inputs["models"]))
    # A build records only the dump's file time or ETag, so the rows are hashed here.
    if name := manifest.settings.get("dump"):
        tables = [f"SELECT whole_row::VARCHAR FROM {table} AS whole_row" for table in _DUMP_TABLES]
        inputs.append(Input("dump", name, content_hash=_hash_of_texts(db, tables)))
    return inputs


def _hash_of_texts(db: Connection, queries: list[str]) -> str:
    """Hashes the strings that the queries return, whatever their order.

    It adds up a digest of each string. MD5 is the quickest digest that every version of DuckDB computes alike.
    """
    sums = """
        SELECT count(*), sum((digest >> 64)::UBIGINT), sum((digest & 18446744073709551615::UHUGEINT)::UBIGINT)
        FROM (SELECT md5_number(#1) AS digest FROM ({}))
    """
    return hashlib.sha256(repr([db.execute(sums.format(query)).fetchall() for query in queries]).encode()).hexdigest()
