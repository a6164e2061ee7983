"""What a source hands to the scanner."""

from typing import IO, NamedTuple


class Document(NamedTuple):
    """A file's content. `stream` is valid until the next document is taken."""

    unit: str
    path: str
    stream: IO[bytes]
    # Why the whole file is one reject, where its source already knows that.
    problem: str | None = None
    # Whether the source says that the file does not exist. Only then does an empty stream mean a deletion.
    is_gone: bool = False
