"""Reads the files of projects, from the disk or from a git commit. Nothing in them is ever run."""

import os
import posixpath
import re
from abc import ABC, abstractmethod
from collections.abc import Iterator
from contextlib import contextmanager
from fnmatch import fnmatchcase
from pathlib import Path, PurePosixPath

from cratehouse.common.errors import CratehouseError
from cratehouse.parsing.toml_file import Invalid
from cratehouse.sources.repository import Repository

# The lockfiles of the largest public workspaces have about 1 MB.
LARGEST_FILE = 32 << 20
_FILES_OF_PROJECTS = re.compile(r"/(Cargo\.lock|Cargo\.toml|\.?deny\.toml|rust-toolchain(\.toml)?|\.cargo/.*)$")


class Tree(ABC):
    """A tree of files that projects are read from. Paths are absolute, and in a commit `/` is the repository's top."""

    def __init__(self) -> None:
        self.cargo_home: str | None = None
        # The content of each file as it was first read, and None for one that was not there.
        self.seen: dict[str, bytes | None] = {}

    def read(self, path: str) -> bytes | None:
        """Returns a file's content, or None if there is no such file."""
        content = self._read(path)
        if content and len(content) > LARGEST_FILE:
            raise CratehouseError(f"{self.show(path)} is longer than {LARGEST_FILE >> 20} MiB, so it was not read.")
        self.seen.setdefault(path, content)
        return content

    def has_changed(self, path: str) -> bool:
        """Whether a file now differs from what `read` first returned.

        One that was never read has changed if it exists.
        """
        return self._read(path) != self.seen.get(path)

    def search(self, top: str) -> Iterator[tuple[str, list[str]]]:
        """Yields `top` and each folder below it with its files' names, except hidden, build and vendored folders."""
        pending = [top]
        while pending:
            folder = pending.pop()
            folders, files = self.entries(folder)
            if folder != top and not {".cargo-checksum.json", "CACHEDIR.TAG"}.isdisjoint(files):
                continue
            yield folder, files
            skipped = {"node_modules", "target"} if "Cargo.toml" in files else {"node_modules"}
            below = (name for name in sorted(folders, reverse=True) if name[0] != "." and name not in skipped)
            pending += (posixpath.join(folder, name) for name in below)

    def glob(self, folder: str, pattern: str) -> list[str]:
        """Returns the folders that a pattern in a workspace's `members` matches."""
        found = ["/" if pattern.startswith("/") else folder]
        for part in filter(None, pattern.split("/")):
            if part == "**":
                found = [below for parent in found for below, _ in self.search(parent)]
            elif set(part).isdisjoint("*?["):
                found = [posixpath.normpath(posixpath.join(parent, part)) for parent in found]
            else:
                named = ((parent, name) for parent in found for name in sorted(self.entries(parent)[0]))
                found = [posixpath.join(parent, name) for parent, name in named if fnmatchcase(name, part)]
        return found

    @contextmanager
    def blaming(self, path: str, what: str) -> Iterator[None]:
        """Turns an `Invalid` from the block into an error which says that the file is not a valid `what`."""
        try:
            yield
        except Invalid as cause:
            raise CratehouseError(f"{self.show(path)} is not a valid {what}: {cause}.") from None

    @abstractmethod
    def show(self, path: str) -> str:
        """Returns a path as messages and tables spell it."""

    @abstractmethod
    def entries(self, folder: str) -> tuple[list[str], list[str]]:
        """Returns the names of the folders in `folder`, and the names of the files in it."""

    @abstractmethod
    def _read(self, path: str) -> bytes | None: ...


class Disk(Tree):
    def __init__(self, start: str | None = None) -> None:
        """Makes a tree of the local disk. Messages show the paths below `start` as relative to it."""
        super().__init__()
        self.start, self.cargo_home = start, os.environ.get("CARGO_HOME") or str(Path("~/.cargo").expanduser())

    def show(self, path: str) -> str:
        shown = os.path.relpath(path, self.start) if self.start and Path(path).is_relative_to(self.start) else path
        return shown.encode(errors="backslashreplace").decode()

    def entries(self, folder: str) -> tuple[list[str], list[str]]:
        try:
            found = list(os.scandir(folder))
        except (FileNotFoundError, NotADirectoryError):
            return [], []
        except OSError as error:
            raise CratehouseError(f"Cannot read {self.show(folder)}: {error.strerror}.") from None
        # A link to a folder is not followed, because it may lead in a circle.
        folders = [entry.name for entry in found if entry.is_dir(follow_symlinks=False)]
        return folders, [entry.name for entry in found if entry.is_symlink() or entry.is_file()]

    def _read(self, path: str) -> bytes | None:
        try:
            with Path(path).open("rb") as file:
                return file.read(LARGEST_FILE + 1)
        except OSError as error:
            if (
                isinstance(error, FileNotFoundError | NotADirectoryError | IsADirectoryError)
                and not Path(path).is_symlink()
            ):
                return None
            raise CratehouseError(f"Cannot read {self.show(path)}: {error.strerror}.") from None


class Commit(Tree):
    def __init__(self, name: str, repository: Repository, commit: str) -> None:
        super().__init__()
        self.name = name
        blobs = {f"/{path}": blob for path, blob in repository.files(commit).items()}
        wanted = [path for path in blobs if _FILES_OF_PROJECTS.search(path)]
        self._contents = dict(zip(wanted, repository.blobs(blobs[path] for path in wanted), strict=True))
        self._entries: dict[str, tuple[list[str], list[str]]] = {"/": ([], [])}
        for path in blobs:
            folder, name = posixpath.split(path)
            self._folder(folder)[1].append(name)

    def show(self, path: str) -> str:
        return f"{self.name}#{path[1:]}"

    def entries(self, folder: str) -> tuple[list[str], list[str]]:
        return self._entries.get(folder, ([], []))

    def _read(self, path: str) -> bytes | None:
        return self._contents.get(path)

    def _folder(self, path: str) -> tuple[list[str], list[str]]:
        if path not in self._entries:
            self._entries[path] = ([], [])
            self._folder(posixpath.dirname(path))[0].append(posixpath.basename(path))
        return self._entries[path]


def upwards(folder: str) -> list[str]:
    """Returns the folder and each folder above it, the nearest first."""
    return [folder, *map(str, PurePosixPath(folder).parents)]
