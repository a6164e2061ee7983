"""A git repository, read through the `git` program."""

import os
import re
import shutil
import subprocess
import tempfile
from collections.abc import Iterable, Iterator
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import IO

from cratehouse.common import credentials
from cratehouse.common.errors import CratehouseError
from cratehouse.common.parallel import STOP_POLL_SECONDS, raise_if_stopped

_OLDEST_GIT = (2, 29)
_SETTINGS = (
    # By default git maps whole packs, which counts as 1 GB of memory on the real index.
    "core.packedGitLimit=128m",
    "core.packedGitWindowSize=16m",
    # A repository's own settings may name programs for these, and reading it must run none.
    "core.fsmonitor=",
    f"core.hooksPath={os.devnull}",
    "i18n.logOutputEncoding=UTF-8",
)
# A hook that starts a build passes on its own repository in these. The last two would shape a new repository.
_IGNORED_VARIABLES = re.compile(r"GIT_(DIR|COMMON_DIR|WORK_TREE|INDEX_FILE|OBJECT_DIRECTORY|DEFAULT_(HASH|REF_FORMAT))")


class Repository:
    """A local git repository, which is only read."""

    remedy = "Run `git fsck` there."

    def __init__(self, git_dir: Path) -> None:
        self.git_dir = git_dir
        # A partial clone would fetch a missing object, with whatever program its settings name.
        self.variables = {"GIT_ALLOW_PROTOCOL": "none"}

    def run(self, *arguments: str, stdin: bytes = b"") -> bytes:
        done = self.attempt(*arguments, stdin=stdin)
        if done.returncode:
            raise CratehouseError(f"git failed in {self.git_dir}: {error_text(done)}\n{self.remedy}")
        return done.stdout

    def text(self, *arguments: str) -> str:
        return self.run(*arguments).decode(errors="replace").strip()

    def attempt(self, *arguments: str, stdin: bytes = b"") -> subprocess.CompletedProcess[bytes]:
        """Runs git, and returns its output and its exit code whether or not it succeeds."""
        command, pipe = self._command(arguments), subprocess.PIPE
        with (
            _as_file(stdin) as given,
            subprocess.Popen(command, stdin=given, stdout=pipe, stderr=pipe, env=self._environment()) as git,
        ):
            try:
                while True:
                    with suppress(subprocess.TimeoutExpired):
                        output, errors = git.communicate(timeout=STOP_POLL_SECONDS)
                        return subprocess.CompletedProcess(command, git.returncode, output, errors)
                    raise_if_stopped()
            finally:
                git.kill()

    def commit(self, name: str) -> str | None:
        return self.attempt("rev-parse", "-q", "--verify", f"{name}^{{commit}}").stdout.decode().strip() or None

    def files(self, commit: str) -> dict[str, str]:
        """The id of the blob of each regular file in a commit, by path."""
        entries = self.run("ls-tree", "-r", "-z", commit).decode(errors="replace").split("\0")
        return {
            entry[tab + 1 :]: entry[12:tab] for entry in entries if entry[:3] == "100" and (tab := entry.index("\t"))
        }

    def blobs(self, ids: Iterable[str]) -> Iterator[bytes]:
        """The content of each of these blobs, in their order."""
        with _as_file("".join(f"{blob}\n" for blob in ids).encode()) as wanted:
            command = self._command(("cat-file", "--batch", "--buffer"))
            with subprocess.Popen(command, stdin=wanted, stdout=subprocess.PIPE, env=self._environment()) as git:
                assert git.stdout
                while header := git.stdout.readline().split():
                    if len(header) != 3 or len(content := git.stdout.read(int(header[2]))) < int(header[2]):
                        raise CratehouseError(f"{self.git_dir} lacks the object {header[0].decode()}. {self.remedy}")
                    git.stdout.read(1)
                    yield content
            if git.returncode:
                raise CratehouseError(f"git could not read the files of {self.git_dir}. {self.remedy}")

    def has_uncommitted_changes(self, work_tree: Path) -> bool:
        """Whether the files of a checkout differ from its last commit."""
        # `git status` would run the programs that the repository names as filters, so each is turned off.
        listed = self.attempt("config", "-z", "--name-only", "--get-regexp", r"^filter\.").stdout
        filters = os.fsdecode(listed).split("\0")[:-1]
        if any("=" in name for name in filters):  # `-c` cannot name such a setting.
            return True
        without_filters = [word for name in filters for word in ("-c", f"{name}=")]
        status = ("status", "--porcelain", "--untracked-files=normal", "--ignore-submodules=all")
        return bool(self.run(*without_filters, f"--work-tree={work_tree}", "-C", str(work_tree), *status))

    def _command(self, arguments: Iterable[str]) -> list[str]:
        _require_git(shutil.which("git"))
        settings = [word for setting in _SETTINGS for word in ("-c", setting)]
        return ["git", f"--git-dir={self.git_dir}", *settings, *arguments]

    def _environment(self) -> dict[str, str]:
        inherited = {name: value for name, value in os.environ.items() if not _IGNORED_VARIABLES.fullmatch(name)}
        # An unattended run must not wait for a password, and reading must not change the repository.
        ours = {"GIT_TERMINAL_PROMPT": "0", "GIT_OPTIONAL_LOCKS": "0", "GIT_NO_LAZY_FETCH": "1", "LC_ALL": "C"}
        return inherited | ours | self.variables


def _as_file(content: bytes) -> IO[bytes]:
    """A temporary file for git's standard input. Unlike a pipe, it need not be fed while git's output is read."""
    file = tempfile.TemporaryFile()  # noqa: SIM115
    file.write(content)
    file.seek(0)
    return file


@cache
def _require_git(program: str | None) -> None:
    said = subprocess.run([program, "--version"], capture_output=True, text=True).stdout if program else ""
    if tuple(map(int, re.findall(r"\d+", said)[:2])) < _OLDEST_GIT:
        raise CratehouseError(
            f"A git source needs git {_OLDEST_GIT[0]}.{_OLDEST_GIT[1]} or later, and found {said.strip() or 'none'}. "
            "Install it, or build from an archive."
        )


def error_text(done: subprocess.CompletedProcess[bytes]) -> str:
    return credentials.redact(done.stderr.decode(errors="replace").strip())
