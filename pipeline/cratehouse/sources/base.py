"""The interface that every kind of source implements."""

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
    """A source's name as the user gave it, with the options of the build that are needed to open it."""

    name: str
    data: DataFolder
    # The values of `--crate`, and the names of all the build's sources.
    crates: Sequence[str] = ()
    all_names: Sequence[str] = ()
    # The time back to which a remote source is to fetch its history.
    since: datetime | None = None

    @property
    def path(self) -> Path:
        return self.data.root / self.name


@dataclass(frozen=True)
class Step:
    """One change in a source's history, such as a commit, with the files that it changed or removed."""

    time: datetime
    documents: Iterable[Document]


class Source(ABC):
    """A place that holds the files of an index. It lists them as *units*: single files, or whole archives."""

    kind: ClassVar[str]
    # False if a file may come or go while the registry stays the same, as in a cache. Such a change makes no event.
    complete: ClassVar[bool] = True
    # True where the whole source is one file, such as an archive.
    is_one_file = False

    def __init__(self, name: str) -> None:
        self.name = name

    def update(self, previous: SourceState | None) -> SourceState:
        """Fetches whatever is remote, and returns the source's state.

        If the state has a revision, that revision identifies the whole content.
        """
        return SourceState(self.name, self.kind)

    @abstractmethod
    def listing(self) -> Listing: ...

    def changes_since(self, revision: str) -> Changes | None:
        """Returns the files that changed since an earlier revision, or None if only a full listing can tell."""
        return None

    @abstractmethod
    def read(self, units: list[str]) -> Iterator[Document]: ...

    def steps(self, previous: SourceState, listing: Callable[[], Listing]) -> Iterator[Step]:
        """Yields each change since the state `previous`, oldest first, if the source keeps a history.

        `listing` returns the files that the source had in that state.
        """
        return iter(())

    def state_at(self, time: datetime) -> SourceState | None:
        """Returns the source's state just before `time`, or else its oldest one. None if it keeps no history."""
        return None

    def changed_documents_at(self, earlier: SourceState) -> Iterator[Document]:
        """Yields each file that differs between a state from `state_at` and now, as it was in that state."""
        return iter(())
