"""An input such as the dump, whose tables are written whole, or kept from the last snapshot."""

import filecmp
from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import ClassVar

from cratehouse.warehouse.layout import DataFolder, keep_table, part_path
from cratehouse.warehouse.manifest import Settings, Snapshot
from cratehouse.warehouse.schema.table import Table
from cratehouse.warehouse.staging import Staging, Written, whole_table

_NOT_GIVEN = "not given"


class OptionalInput(ABC):
    # The option that names the input, and its key in `Manifest.inputs`.
    option: ClassVar[str]
    tables: ClassVar[tuple[Table, ...]]
    # A text that changes with the input, found without reading all of it. Empty where the input cannot tell.
    fingerprint: str

    @classmethod
    def location_in(cls, settings: Settings) -> str | None:
        return settings.get(cls.option)

    @abstractmethod
    def __init__(self, location: str, data: DataFolder) -> None:
        """Finds the input and its fingerprint."""

    @abstractmethod
    def write_tables(self, staging: Staging) -> str:
        """Returns a line for the log."""


@dataclass(frozen=True)
class Loaded:
    fingerprint: str
    written: Written
    # Why the input could not be read, where the tables are its last good ones.
    failure: str | None = None


def load(
    kind: type[OptionalInput], location: str | None, data: DataFolder, staging: Staging, reusable: Snapshot | None
) -> tuple[Loaded, str]:
    """Puts the input's tables into the staged snapshot. They are empty where no `location` is given."""
    found = kind(location, data) if location else None
    fingerprint = found.fingerprint if found else _NOT_GIVEN
    if reusable and fingerprint and fingerprint == reusable.manifest.inputs.get(kind.option):
        line = "unchanged" if found else _NOT_GIVEN
        for table in kind.tables:
            keep_table(reusable.path, staging.snapshot, table.name)
    elif found:
        line = found.write_tables(staging)
    else:
        line = _NOT_GIVEN
        for table in kind.tables:
            table.write(table.empty(), staging.snapshot)

    def differs(table: str) -> bool:
        return not (reusable and filecmp.cmp(part_path(reusable.path, table), part_path(staging.snapshot, table)))

    return Loaded(fingerprint, {table.name: whole_table(differs(table.name)) for table in kind.tables}), line


def has_last_good(kind: type[OptionalInput], published: Snapshot) -> bool:
    return all(part_path(published.path, table.name).exists() for table in kind.tables)


def keep_last_good(
    kind: type[OptionalInput], failure: str, published: Snapshot, staging: Staging, reuse: bool
) -> Loaded:
    for table in kind.tables:
        keep_table(published.path, staging.snapshot, table.name)
    written = {table.name: whole_table(not reuse) for table in kind.tables}
    return Loaded(published.manifest.inputs[kind.option] if reuse else "", written, failure)
