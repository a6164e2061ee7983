"""The local copy of a remote git repository."""

import hashlib
import shutil
from collections import defaultdict
from datetime import datetime
from pathlib import Path
from threading import Lock

from cratehouse.common import credentials, proxies
from cratehouse.common.errors import CratehouseError, TransientError
from cratehouse.common.terminal import log
from cratehouse.sources.repository import Repository, error_text
from cratehouse.warehouse.layout import DataFolder

_FETCHED = "refs/heads/fetched"
# Trimming repacks the whole copy, so it waits until this many fetches have piled up: daily, when run hourly.
MOST_PACKS = 24
# A fetch of history asks for this many commits, and then for twice as many until it has enough.
FIRST_DEPTH = 256
_PERMANENT = ("Authentication failed", "could not read Username", "not found", "does not appear to be a git repo")
_SETTINGS = ("-c", "http.lowSpeedLimit=1", "-c", "http.lowSpeedTime=300", "-c", "fetch.unpackLimit=1")
_FETCH = ("fetch", "--quiet", "--no-tags", "--no-write-fetch-head", "--no-auto-gc", "--update-shallow")
# Inputs are fetched side by side, and two of them may name the same repository.
_IN_USE: dict[Path, Lock] = defaultdict(Lock)


class Mirror(Repository):
    """A bare, shallow copy of a remote's default branch, kept in the data folder."""

    remedy = "Delete that folder, and the next build fetches it again."

    def __init__(self, url: str, data: DataFolder) -> None:
        super().__init__(data.state / "git" / hashlib.sha256(url.encode()).hexdigest()[:16])
        self.url = url
        # A build for a store may well start on an empty disk.
        self._is_in_the_cache = bool(data.url)
        self.variables = proxies.variables_for_git()

    def fetch(self, published: str | None = None, since: datetime | None = None) -> str:
        """Fetches from the remote repository, and returns the commit at its head.

        `published` is the commit that the warehouse was last built from. The commits since then are kept, and older
        ones may be dropped. With `since`, the copy reaches back to a commit before that time, if the remote has one.
        """
        with _IN_USE[self.git_dir]:
            return self._fetch(published, since)

    def _fetch(self, published: str | None, since: datetime | None) -> str:
        # The build lock is held, so these were left by a killed git.
        for pattern in ("*.lock", "refs/heads/*.lock", "gc.pid", "objects/pack/tmp_*", "objects/pack/*.keep"):
            for leftover in self.git_dir.glob(pattern):
                leftover.unlink()
        held = self.commit(_FETCHED)
        if not held or self.attempt("rev-list", "--objects", "--quiet", held).returncode:
            held = self._start_again(published)
        if held and self._needs_trimming(held) and published in (held, None):
            (self.git_dir / "shallow").write_text(held + "\n")
            self.run("-c", "pack.threads=1", "-c", "pack.windowMemory=64m", "gc", "--quiet", "--prune=now")
        if since:
            self._fetch_back_to(since)
        else:
            self._fetch_head(None if held and published else 1)
        return self.text("rev-parse", _FETCHED)

    def _fetch_head(self, depth: int | None) -> None:
        limit = [f"--depth={depth}"] if depth else []
        self._ask_remote(*_FETCH, *limit, "--", credentials.reveal(self.url), f"+HEAD:{_FETCHED}")

    def _fetch_back_to(self, since: datetime) -> None:
        # `--shallow-since` would leave out the last commit before that time, and fails if there is none after it.
        depth = FIRST_DEPTH
        while True:
            self._fetch_head(depth)
            oldest = self.text("rev-list", "--first-parent", "--timestamp", f"--skip={depth - 1}", "-1", _FETCHED)
            if not oldest or int(oldest.split()[0]) < since.timestamp():
                return
            depth *= 2

    def _start_again(self, published: str | None) -> str | None:
        """Replaces the local copy of the remote repository with a new one, and tries to fetch the commit `published`.

        That is the commit that the warehouse was last built from. It is returned if the remote still has it, so that
        the history since then can be read. Otherwise the result is None.
        """
        if was_there := self.git_dir.exists():
            shutil.rmtree(self.git_dir)
        if published and (was_there or not self._is_in_the_cache):
            log.warning(f"The copy of {self.url} in {self.git_dir} was missing or damaged, so it is fetched again.")
        url = credentials.reveal(self.url)
        # The copy must name its objects as the remote does, whatever this machine's git would choose.
        head = self._ask_remote("ls-remote", "--", url, "HEAD").partition(b"\t")[0]
        self.git_dir.mkdir(parents=True)
        hashing = f"--object-format={'sha256' if len(head) == 64 else 'sha1'}"
        self.run("-c", "init.defaultRefFormat=files", "init", "--quiet", "--bare", "--template=", hashing)
        if published:
            self.attempt(*_SETTINGS, *_FETCH, "--depth=1", "--", url, f"+{published}:{_FETCHED}")
        return self.commit(_FETCHED)

    def _ask_remote(self, *arguments: str) -> bytes:
        done = self.attempt(*_SETTINGS, *arguments)
        if done.returncode:
            cause = error_text(done)
            failure = CratehouseError if any(sign in cause for sign in _PERMANENT) else TransientError
            raise failure(f"Cannot fetch {self.url}: {cause}\nCheck the address, your credentials and the network.")
        return done.stdout

    def _needs_trimming(self, held: str) -> bool:
        """Whether to repack the local copy of the repository.

        That is due after many fetches, and after the remote has squashed its history, which leaves the old files
        unreachable.
        """
        shallow = self.git_dir / "shallow"
        roots = self.text("rev-list", "--max-parents=0", held).split()
        squashed = shallow.exists() and set(roots).isdisjoint(shallow.read_text().split())
        return squashed or len(list(self.git_dir.glob("objects/pack/*.pack"))) > MOST_PACKS
