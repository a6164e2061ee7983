"""What every kind of source offers."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from datetime import datetime
from typing import IO, ClassVar, NamedTuple

from cratehouse.manifest import SourceState

# A unit is the least that a source can read again: a file, or a whole archive.
# A listing gives each unit a fingerprint that changes with its content.
Listing = dict[str, str]


class Document(NamedTuple):
    """A file's content. `stream` is valid until the next document is taken."""

    unit: str
    path: str
    stream: IO[bytes]


@dataclass(frozen=True)
class Step:
    """A state that a source passed through: the units that changed to reach it. A removed unit is empty."""

    time: datetime
    documents: Iterable[Document]


class Source(ABC):
    kind: ClassVar[str]
    # False where a unit may come or go while the registry stays the same. That is then no event.
    complete: ClassVar[bool] = True

    def __init__(self, name: str) -> None:
        self.name = name

    def update(self, previous: SourceState | None) -> SourceState:
        """Fetch whatever is remote. A revision, where there is one, stands for the whole content."""
        return SourceState(self.name, self.kind)

    @abstractmethod
    def listing(self) -> Listing: ...

    @abstractmethod
    def read(self, units: list[str]) -> Iterator[Document]: ...

    def steps(self, previous: SourceState, listing: Callable[[], Listing]) -> Iterator[Step]:
        """The states since `previous`, whose `listing` can be had, for a source that knows them."""
        return iter(())
