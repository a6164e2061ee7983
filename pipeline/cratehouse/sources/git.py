"""A git index, read from its objects without a checkout."""

import io
from collections.abc import Callable, Iterator
from datetime import UTC, datetime
from itertools import pairwise
from pathlib import Path
from typing import NamedTuple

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

# git holds each commit that it has met in memory, so one run of it is given at most this many.
PAGE = 2_000


class _Commit(NamedTuple):
    id: str
    time: int
    author_time: int
    # None for a first commit, and where a shallow clone ends.
    first_parent: str | None


def recognise(named: Named) -> Source | None:
    if is_remote(named.name):
        return RemoteIndex(
            named.name, crates_io.INDEX if named.name == OFFICIAL else named.name, named.data, named.since
        )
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
        # The first commit may follow a squash, so it is compared with the files last seen and not with its parent.
        before = previous.revision and self.repository.commit(previous.revision)
        for commits in self._commits_since(previous):
            chain = [commit.id for commit in commits]
            if before:
                changes = self._changes([before, *chain])
            else:
                files, seen = self._files(chain[0]), listing()
                differing = {path: files.get(path) for path in files.keys() | seen if files.get(path) != seen.get(path)}
                changes = {chain[0]: differing} | self._changes(chain)
            blobs = self.repository.blobs(blob for changed in changes.values() for blob in changed.values() if blob)
            for commit in commits:
                time = datetime.fromtimestamp(commit.time, UTC).replace(tzinfo=None)
                yield Step(time, _documents(changes.get(commit.id, {}), blobs))
            before = chain[-1]

    def state_at(self, time: datetime) -> SourceState:
        # One commit from a clock that was behind must not hide those before it, so the walk goes on to the end.
        limit, start, is_needed = time.timestamp(), None, True
        for page in self._pages():
            for commit in page:
                start = commit if is_needed or commit.time >= limit else start
                is_needed = commit.time >= limit
        assert start
        return SourceState(self.name, self.kind, revision=start.id, revision_time=start.time)

    def changed_documents_at(self, earlier: SourceState) -> Iterator[Document]:
        assert earlier.revision
        changed = self._changes([self.head, earlier.revision]).get(earlier.revision, {})
        return _documents(changed, self.repository.blobs(blob for blob in changed.values() if blob))

    def _find_head(self, previous: SourceState | None) -> str:
        if head := self.repository.commit("HEAD"):
            return head
        raise CratehouseError(f"{self.repository.git_dir} has no commit at HEAD. Point HEAD at the index's branch.")

    def _files(self, commit: str) -> Listing:
        return {path: blob for path, blob in self.repository.files(commit).items() if _is_input(path)}

    def _commits_since(self, previous: SourceState) -> Iterator[list[_Commit]]:
        """Yields the first-parent commits after the state `previous`, oldest first, in lists of at most `PAGE`."""
        if previous.revision is None or previous.revision_time is None or previous.revision == self.head:
            return
        is_known, tips = bool(self.repository.commit(previous.revision)), []
        for page in self._pages() if is_known else ():
            tips.append(page[0].id)
            parents = [commit.first_parent for commit in page]
            if previous.revision in parents:
                yield page[parents.index(previous.revision) :: -1]
                yield from (self._page(tip)[::-1] for tip in reversed(tips[:-1]))
                return
        known = [f"^{previous.revision}"] if is_known else []
        # A side branch that was merged in lacks what `previous` had, so only descendants count.
        if not (commits := self._log("--ancestry-path", self.head, *known) if known else []):
            # After a force-push, the new history may hold copies of commits that we have seen. Walking those would
            # delete releases and publish them again. A rebase changes the commit time, but keeps the author time.
            since = previous.revision_time
            commits = [each for each in self._log(self.head, *known) if min(each.time, each.author_time) >= since]
        commits.reverse()
        yield from (commits[first : first + PAGE] for first in range(0, len(commits), PAGE))

    def _pages(self) -> Iterator[list[_Commit]]:
        """Yields all first-parent commits, newest first, in lists of at most `PAGE`."""
        tip: str | None = self.head
        while tip:
            yield (page := self._page(tip))
            tip = page[-1].first_parent

    def _page(self, tip: str) -> list[_Commit]:
        return self._log(f"--max-count={PAGE}", tip)

    def _log(self, *limits: str) -> list[_Commit]:
        options = ("--first-parent", "--no-show-signature", "--format=%H %ct %at %P")
        lines = map(str.split, self.repository.text("log", *options, *limits, "--").splitlines())
        return [
            _Commit(id, int(time), int(authored), next(iter(parents), None)) for id, time, authored, *parents in lines
        ]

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
    def __init__(self, name: str, url: str, data: DataFolder, since: datetime | None) -> None:
        self.mirror, self.since = Mirror(url, data), since
        super().__init__(name, self.mirror)

    def _find_head(self, previous: SourceState | None) -> str:
        return self.mirror.fetch(previous.revision if previous else None, self.since)


def _documents(changed: Changes, blobs: Iterator[bytes]) -> Iterator[Document]:
    """Yields the changed files. The content of each one that is not gone is the next of `blobs`."""
    for path, blob in changed.items():
        yield Document(path, path, io.BytesIO(next(blobs) if blob else b""), is_gone=not blob)


def _is_input(path: str) -> bool:
    return not is_tool_folder(path.partition("/")[0]) and not path.endswith(".crate")
