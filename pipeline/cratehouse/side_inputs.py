"""What the inputs beside the index have in common: tables that are written whole, or kept from the last snapshot."""

import filecmp
from abc import ABC, abstractmethod
from typing import ClassVar

from cratehouse.layout import DataFolder, keep_table, part_path
from cratehouse.schema import Table
from cratehouse.staging import Staging

_NOT_GIVEN = "not given"


class SideInput(ABC):
    # The option that names the input, and its key in `Manifest.inputs`.
    option: ClassVar[str]
    tables: ClassVar[tuple[Table, ...]]

    def __init__(self, location: str | None, data: DataFolder, staging: Staging, known: dict[str, str]) -> None:
        self.location = location
        self.data = data
        self.staging = staging
        self.known = known.get(self.option)
        # Empty where the input cannot tell whether it changed.
        self.fingerprint = ""

    @property
    def has_news(self) -> bool:
        return not (self.staging.reusable and self.fingerprint and self.fingerprint == self.known)

    def survey(self) -> None:
        self.fingerprint = self._find_fingerprint(self.location) if self.location else _NOT_GIVEN

    def load(self) -> str:
        """Puts the tables into the staged snapshot, and returns a line for the log."""
        previous, snapshot = self.staging.reusable, self.staging.snapshot
        if previous and not self.has_news:
            for table in self.tables:
                keep_table(previous, snapshot, table.name)
            return "unchanged" if self.location else _NOT_GIVEN
        if self.location:
            result = self._write_tables(self.location)
        else:
            result = _NOT_GIVEN
            for table in self.tables:
                table.write(table.empty(), snapshot)
        for name in (table.name for table in self.tables):
            if not (previous and filecmp.cmp(part_path(previous, name), part_path(snapshot, name), shallow=False)):
                self.staging.changed.add(name)
        return result

    @abstractmethod
    def _find_fingerprint(self, location: str) -> str:
        """A text that changes with the input, found without reading all of it."""

    @abstractmethod
    def _write_tables(self, location: str) -> str: ...
