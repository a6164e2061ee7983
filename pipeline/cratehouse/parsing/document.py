"""The files that a source yields and the scanner reads."""

from typing import IO, NamedTuple


class Document(NamedTuple):
    """One file from a source, or one member of an archive. `stream` is valid until the next document is taken."""

    # The file that the source lists. For a member of an archive, that is the archive.
    unit: str
    path: str
    stream: IO[bytes]
    # Why the whole file is one reject, where its source already knows that.
    problem: str | None = None
    # Whether the source says that the file does not exist. Only then does an empty stream mean a deletion.
    is_gone: bool = False
