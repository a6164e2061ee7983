"""A git index, read from its objects without a checkout."""

import io
from collections.abc import Callable, Iterator
from datetime import UTC, datetime
from itertools import pairwise
from pathlib import Path

from cratehouse.common import crates_io
from cratehouse.common.errors import CratehouseError
from cratehouse.common.locations import OFFICIAL, is_remote
from cratehouse.common.terminal import log
from cratehouse.parsing.document import Document
from cratehouse.sources.archives import is_tool_folder
from cratehouse.sources.base import Changes, Listing, Named, Source, Step
from cratehouse.sources.mirror import Mirror
from cratehouse.sources.repository import Repository
from cratehouse.warehouse.layout import DataFolder
from cratehouse.warehouse.manifest import SourceState


def recognise(named: Named) -> Source | None:
    if is_remote(named.name):
        return RemoteIndex(named.name, crates_io.INDEX if named.name == OFFICIAL else named.name, named.data)
    repository = committed_repository(named.path)
    return GitIndex(named.name, repository) if repository else None


def committed_repository(path: Path) -> Repository | None:
    """Returns the git repository at `path`, or None if there is none.

    A checkout counts only if it has a commit and no uncommitted changes.
    """
    if (path / "HEAD").is_file() and (path / "objects").is_dir():
        return Repository(path)
    if not (path / ".git").is_file() and not (path / ".git" / "objects").is_dir():
        return None
    repository = Repository(path / ".git")
    if not repository.commit("HEAD"):
        return None
    checked_out = any(entry.name != ".git" for entry in path.iterdir())
    if checked_out and repository.has_uncommitted_changes(path):
        log.warning(f"{path} has uncommitted changes, so its files are read instead of its commits.")
        return None
    return repository


class GitIndex(Source):
    kind = "git"

    def __init__(self, name: str, repository: Repository) -> None:
        super().__init__(name)
        self.repository = repository
        self.head = ""
        self.files: Listing = {}

    def update(self, previous: SourceState | None) -> SourceState:
        self.head = self._find_head(previous)
        time = int(self.repository.text("log", "-1", "--no-show-signature", "--format=%ct", self.head))
        return SourceState(self.name, self.kind, revision=self.head, revision_time=time)

    def listing(self) -> Listing:
        self.files = self._files(self.head)
        return self.files

    def changes_since(self, revision: str) -> Changes | None:
        if not self.repository.commit(revision):
            return None
        changes = self._changes([revision, self.head]).get(self.head, {})
        self.files = {path: blob for path, blob in changes.items() if blob}
        return changes

    def read(self, units: list[str]) -> Iterator[Document]:
        for content, unit in zip(self.repository.blobs(self.files[unit] for unit in units), units, strict=True):
            yield Document(unit, unit, io.BytesIO(content))

    def steps(self, previous: SourceState, listing: Callable[[], Listing]) -> Iterator[Step]:
        commits = self._commits_since(previous)
        if not commits:
            return
        # The first commit may follow a squash, so it is compared with the files last seen and not with its parent.
        first = commits[0][0]
        if previous.revision and self.repository.commit(previous.revision):
            changes = self._changes([previous.revision, *(commit for commit, _ in commits)])
        else:
            files, seen = self._files(first), listing()
            differing = {path: files.get(path) for path in files.keys() | seen if files.get(path) != seen.get(path)}
            changes = {first: differing} | self._changes([commit for commit, _ in commits])
        blobs = self.repository.blobs(blob for changed in changes.values() for blob in changed.values() if blob)
        for commit, time in commits:
            changed = changes.get(commit, {})
            documents = (
                Document(path, path, io.BytesIO(next(blobs) if blob else b""), is_gone=not blob)
                for path, blob in changed.items()
            )
            yield Step(datetime.fromtimestamp(time, UTC).replace(tzinfo=None), documents)

    def _find_head(self, previous: SourceState | None) -> str:
        if head := self.repository.commit("HEAD"):
            return head
        raise CratehouseError(f"{self.repository.git_dir} has no commit at HEAD. Point HEAD at the index's branch.")

    def _files(self, commit: str) -> Listing:
        return {path: blob for path, blob in self.repository.files(commit).items() if _is_input(path)}

    def _commits_since(self, previous: SourceState) -> list[tuple[str, int]]:
        """Returns the first-parent commits after the state `previous` with their times, oldest first."""
        if previous.revision is None or previous.revision_time is None:
            return []
        known = [f"^{previous.revision}"] if self.repository.commit(previous.revision) else []
        # A side branch that was merged in lacks what `previous` had, so only descendants count.
        if known and (descendants := self._log("--ancestry-path", *known)):
            return [(commit, time) for commit, time, _ in descendants]
        # After a force-push, the new history may hold copies of commits that we have seen. Walking those would delete
        # releases and publish them again. A rebase gives such a copy a new commit time, but keeps its author time.
        since = previous.revision_time
        return [(commit, time) for commit, time, authored in self._log(*known) if min(time, authored) >= since]

    def _log(self, *limits: str) -> list[tuple[str, int, int]]:
        options = ("--first-parent", "--reverse", "--no-show-signature", "--format=%H %ct %at")
        lines = self.repository.text("log", *options, self.head, *limits, "--").splitlines()
        return [(commit, int(time), int(authored)) for commit, time, authored in map(str.split, lines)]

    def _changes(self, chain: list[str]) -> dict[str, Changes]:
        """Returns the files that each commit of `chain` changed, compared with the commit before it in `chain`."""
        pairs = "".join(f"{commit} {before}\n" for before, commit in pairwise(chain))
        output = self.repository.run("diff-tree", "--stdin", "-r", "-z", "--no-renames", stdin=pairs.encode())
        fields = iter(output.decode(errors="replace").split("\0")[:-1])
        changes: dict[str, Changes] = {}
        changed: Changes = {}
        for field in fields:
            if not field.startswith(":"):
                changed = changes[field] = {}
            elif _is_input(path := next(fields)):
                _, mode, _, blob, _ = field.split()
                changed[path] = blob if mode.startswith("100") else None
        return changes


class RemoteIndex(GitIndex):
    def __init__(self, name: str, url: str, data: DataFolder) -> None:
        self.mirror = Mirror(url, data)
        super().__init__(name, self.mirror)

    def _find_head(self, previous: SourceState | None) -> str:
        return self.mirror.fetch(previous.revision if previous else None)


def _is_input(path: str) -> bool:
    return not is_tool_folder(path.partition("/")[0]) and not path.endswith(".crate")
