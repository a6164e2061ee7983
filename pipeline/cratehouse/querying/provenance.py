"""What an open warehouse was built from, with a name for the content of each input."""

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
from cratehouse.warehouse.layout import DataFolder
from cratehouse.warehouse.manifest import Manifest

Kind = TypeVar("Kind")

_DUMP_TABLES = ("crate_metadata", "version_metadata", "crate_owners")


class Input(msgspec.Struct):
    # `source`, or the option that named it.
    role: str
    name: str
    kind: str | None = None
    # One of the two is set.
    commit: str | None = None
    content_hash: str | None = None


def snapshot_folder(db: Connection) -> Path:
    return Path(scalar(db, "SELECT internal.snapshot_folder()"))


def manifest_of(db: Connection, data: Path | None) -> Manifest:
    if is_exported_file(data):
        return manifest_in(db)
    return Manifest.load(snapshot_folder(db))


def inputs_of(db: Connection, data: Path | None) -> list[Input]:
    """Hashing a whole registry takes seconds, so no build does it, and the first answer for a snapshot is kept."""
    if is_exported_file(data):
        return [Input(*row) for row in db.execute(f"FROM {INPUTS_TABLE}").fetchall()]
    manifest, folder = manifest_of(db, data), DataFolder.at(data)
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
    """No text of `value` keeps a password or token that stands in a URL."""
    return with_texts(value, kind, credentials.redact)


def with_texts(value: object, kind: type[Kind], change: Callable[[str], str]) -> Kind:
    """A copy of `value` in which `change` was applied to each text, however deep it lies."""

    def changed(part: object) -> object:
        if isinstance(part, dict):
            return {key: changed(each) for key, each in part.items()}
        if isinstance(part, list | tuple):
            return [changed(each) for each in part]
        return change(part) if isinstance(part, str) else part

    return msgspec.convert(changed(msgspec.to_builtins(value)), kind)


def _hashed_inputs(db: Connection, manifest: Manifest) -> list[Input]:
    inputs = []
    for number, source in enumerate(manifest.sources):
        # The same records give the same hash, be they in a folder, an archive or a cache.
        records = f"SELECT record FROM internal.records WHERE source = {number}"
        content = None if source.revision else _hash_of_texts(db, [records])
        inputs.append(Input("source", source.name, source.kind, source.revision, content))
    # An earlier release read fewer databases for `crates.io`.
    databases = zip(advisory_databases(manifest.settings), manifest.inputs.get("advisories", "").split(), strict=False)
    inputs += [Input("advisories", name, content_hash=digest) for name, digest in databases]
    if name := manifest.settings.get("models"):
        inputs.append(Input("models", name, content_hash=manifest.inputs["models"]))
    # A build knows the dump only by a file's time or an ETag.
    if name := manifest.settings.get("dump"):
        tables = [f"SELECT each::VARCHAR FROM {table} AS each" for table in _DUMP_TABLES]
        inputs.append(Input("dump", name, content_hash=_hash_of_texts(db, tables)))
    return inputs


def _hash_of_texts(db: Connection, queries: list[str]) -> str:
    """The order of rows does not change a sum. MD5 is the quickest digest that every DuckDB computes alike."""
    sums = """
        SELECT count(*), sum((digest >> 64)::UBIGINT), sum((digest & 18446744073709551615::UHUGEINT)::UBIGINT)
        FROM (SELECT md5_number(#1) AS digest FROM ({}))
    """
    return hashlib.sha256(repr([db.execute(sums.format(query)).fetchall() for query in queries]).encode()).hexdigest()
