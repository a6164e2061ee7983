"""A git repository, read through the `git` program, and the local copy of a remote one."""

import hashlib
import os
import shutil
import subprocess
import tempfile
from collections.abc import Iterable, Iterator
from pathlib import Path

from cratehouse.common import credentials
from cratehouse.common.errors import CratehouseError, TransientError
from cratehouse.warehouse.layout import DataFolder

_FETCHED = "refs/heads/fetched"
# Trimming repacks the whole copy, so it waits until this many fetches have piled up: daily, when run hourly.
_MOST_PACKS = 24
_PERMANENT = ("Authentication failed", "could not read Username", "not found", "does not appear to be a git repo")


class Repository:
    def __init__(self, git_dir: Path) -> None:
        self.git_dir = git_dir

    def run(self, *arguments: str, stdin: bytes = b"") -> bytes:
        done = self.attempt(*arguments, stdin=stdin)
        if done.returncode:
            raise CratehouseError(f"git {arguments[0]} failed in {self.git_dir}: {_error_text(done)}")
        return done.stdout

    def text(self, *arguments: str) -> str:
        return self.run(*arguments).decode(errors="replace").strip()

    def attempt(self, *arguments: str, stdin: bytes = b"") -> subprocess.CompletedProcess[bytes]:
        return subprocess.run(self._command(arguments), input=stdin, capture_output=True, env=_environment())

    def commit(self, name: str) -> str | None:
        return self.attempt("rev-parse", "-q", "--verify", f"{name}^{{commit}}").stdout.decode().strip() or None

    def files(self, commit: str) -> dict[str, str]:
        """The blob of each regular file, by path."""
        entries = self.run("ls-tree", "-r", "-z", commit).decode(errors="replace").split("\0")
        return {
            entry[tab + 1 :]: entry[12:tab] for entry in entries if entry[:3] == "100" and (tab := entry.index("\t"))
        }

    def blobs(self, ids: Iterable[str]) -> Iterator[bytes]:
        with tempfile.TemporaryFile() as wanted:
            wanted.write("".join(f"{blob}\n" for blob in ids).encode())
            wanted.seek(0)
            command = self._command(("cat-file", "--batch", "--buffer"))
            with subprocess.Popen(command, stdin=wanted, stdout=subprocess.PIPE, env=_environment()) as git:
                assert git.stdout
                while header := git.stdout.readline().split():
                    if len(header) != 3 or len(content := git.stdout.read(int(header[2]))) < int(header[2]):
                        raise CratehouseError(f"{self.git_dir} lacks the object {header[0].decode()}. Run `git fsck`.")
                    git.stdout.read(1)
                    yield content
            if git.returncode:
                raise CratehouseError(f"git could not read the files of {self.git_dir}. Run `git fsck` there.")

    def _command(self, arguments: Iterable[str]) -> list[str]:
        if not shutil.which("git"):
            raise CratehouseError("A git source needs the `git` program. Install it, or build from an archive.")
        # By default git maps whole packs, which counts as 1 GB of memory on the real index.
        limits = ("-c", "core.packedGitLimit=128m", "-c", "core.packedGitWindowSize=16m")
        return ["git", f"--git-dir={self.git_dir}", *limits, *arguments]


class Mirror(Repository):
    """A bare, shallow copy of a remote's default branch, kept in the data folder."""

    def __init__(self, url: str, data: DataFolder) -> None:
        super().__init__(data.state / "git" / hashlib.sha256(url.encode()).hexdigest()[:16])
        self.url = url

    def fetch(self, published: str | None = None) -> str:
        """Returns the remote's head. The commits since `published` are kept, and older ones may be dropped."""
        self.git_dir.mkdir(parents=True, exist_ok=True)
        # The build lock is held, so these were left by a killed git.
        for pattern in ("*.lock", "refs/heads/*.lock", "gc.pid", "objects/pack/tmp_*", "objects/pack/*.keep"):
            for leftover in self.git_dir.glob(pattern):
                leftover.unlink()
        self.run("init", "--quiet", "--bare")
        held = self.commit(_FETCHED)
        if held and self._needs_trimming(held) and published in (held, None):
            (self.git_dir / "shallow").write_text(held + "\n")
            self.run("-c", "pack.threads=1", "-c", "pack.windowMemory=64m", "gc", "--quiet", "--prune=now")
        options = ["--quiet", "--no-tags", "--no-write-fetch-head", "--no-auto-gc", "--update-shallow"]
        if not (held and published):
            options.append("--depth=1")
        settings = ("-c", "http.lowSpeedLimit=1", "-c", "http.lowSpeedTime=300", "-c", "fetch.unpackLimit=1")
        done = self.attempt(*settings, "fetch", *options, "--", credentials.reveal(self.url), f"+HEAD:{_FETCHED}")
        if done.returncode:
            cause = _error_text(done)
            failure = CratehouseError if any(sign in cause for sign in _PERMANENT) else TransientError
            raise failure(f"Cannot fetch {self.url}: {cause}\nCheck the address, your credentials and the network.")
        return self.text("rev-parse", _FETCHED)

    def _needs_trimming(self, held: str) -> bool:
        """True after many fetches, and after a squash, which leaves a whole unreachable tree behind."""
        shallow = self.git_dir / "shallow"
        roots = self.text("rev-list", "--max-parents=0", held).split()
        squashed = shallow.exists() and set(roots).isdisjoint(shallow.read_text().split())
        return squashed or len(list(self.git_dir.glob("objects/pack/*.pack"))) > _MOST_PACKS


def _environment() -> dict[str, str]:
    # An unattended run must not wait for a password, nor inherit the repository of a hook that started it.
    inherited = ("GIT_DIR", "GIT_WORK_TREE", "GIT_INDEX_FILE", "GIT_OBJECT_DIRECTORY")
    return {name: value for name, value in os.environ.items() if name not in inherited} | {
        "GIT_TERMINAL_PROMPT": "0",
        "GIT_OPTIONAL_LOCKS": "0",
        "LC_ALL": "C",
    }


def _error_text(done: subprocess.CompletedProcess[bytes]) -> str:
    return credentials.redact(done.stderr.decode(errors="replace").strip())
