"""What every kind of source offers."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from datetime import datetime
from pathlib import Path
from typing import ClassVar

from cratehouse.parsing.document import Document
from cratehouse.warehouse.layout import DataFolder
from cratehouse.warehouse.manifest import SourceState

# A listing gives each unit, which is a file or a whole archive, a fingerprint that changes with its content.
Listing = dict[str, str]
# The new fingerprint of each changed unit, or None where it is gone.
Changes = dict[str, str | None]


@dataclass(frozen=True)
class Named:
    """A source as the user named it."""

    name: str
    data: DataFolder
    # The values of `--crate`, and the names of all the build's sources.
    crates: Sequence[str] = ()
    all_names: Sequence[str] = ()

    @property
    def path(self) -> Path:
        return self.data.root / self.name


@dataclass(frozen=True)
class Step:
    """A state that a source passed through: the units that changed to reach it. A removed unit `is_gone`."""

    time: datetime
    documents: Iterable[Document]


class Source(ABC):
    kind: ClassVar[str]
    # False where a unit may come or go while the registry stays the same. That is then no event.
    complete: ClassVar[bool] = True
    # True where the whole source is one file, such as an archive.
    is_one_file = False

    def __init__(self, name: str) -> None:
        self.name = name

    def update(self, previous: SourceState | None) -> SourceState:
        """Fetch whatever is remote. A revision, where there is one, stands for the whole content."""
        return SourceState(self.name, self.kind)

    @abstractmethod
    def listing(self) -> Listing: ...

    def changes_since(self, revision: str) -> Changes | None:
        """What differs from the listing at an earlier revision, for a source that can tell without making a listing."""
        return None

    @abstractmethod
    def read(self, units: list[str]) -> Iterator[Document]: ...

    def steps(self, previous: SourceState, listing: Callable[[], Listing]) -> Iterator[Step]:
        """The states since `previous`, whose `listing` can be had, for a source that knows them."""
        return iter(())
