"""The interface of the inputs beside the index: the advisory databases, the dump and the projects."""

from abc import ABC, abstractmethod
from typing import ClassVar, Literal

from cratehouse.common.database import Connection
from cratehouse.warehouse.layout import DataFolder
from cratehouse.warehouse.schema.table import Table
from cratehouse.warehouse.staging import Staging


class SideInput(ABC):
    """An input of a build other than the index: an advisory database, the crates.io dump or the user's projects.

    It can tell whether it has changed since the last build, and it fills some tables.
    """

    # The option of `build` that names it.
    option: ClassVar[Literal["advisories", "dump", "projects"]]
    tables: ClassVar[tuple[Table, ...]]

    def __init__(self, data: DataFolder, staging: Staging, location: str = "", part: int = 0) -> None:
        """Where an option names several locations, each fills the Parquet file number `part` of each table."""
        self.data, self.staging, self.location, self.part = data, staging, location, part
        self.key = f"{self.option} {part}"

    @abstractmethod
    def fetch(self) -> str:
        """Finds the input, and returns a text that changes whenever the input does. It is empty if that is unknown."""

    @abstractmethod
    def write_tables(self, db: Connection) -> str:
        """Writes what `fetch` found into the new snapshot's tables, and returns a few words for the log."""

    def has_changed(self) -> bool:
        """Fetches the input, and tells whether it differs from the one that the published tables were made from."""
        self.staging.fingerprints[self.key] = self.fetch()
        return not self.staging.has_same_input(self.key)
