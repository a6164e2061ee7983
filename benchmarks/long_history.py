"""The section `since`: the memory of `build --since` over ever more commits of one synthetic git index.

Each commit yanks or unyanks a release, so the index keeps its size, and only the number of commits differs.
"""

import hashlib
import json
import random
import subprocess
from collections.abc import Iterator
from datetime import UTC, datetime
from pathlib import Path

from cratehouse import connect
from cratehouse.common.index_layout import index_path_of
from measuring import cratehouse, row

COMMITS = (10_000, 40_000, 160_000)
# These are more lines than a build remembers from one commit of a file to the next.
CRATES, RELEASES = 20_000, 20
_FIRST_TIME, _SECONDS_APART = 1_600_000_000, 60


def measure(scratch: Path) -> None:
    scratch.mkdir()
    write_repository(repository := scratch / "index.git", max(COMMITS))
    plain = cratehouse("build", "--direct", repository, "--data", scratch / "plain")
    row(f"Build of a synthetic git index of {CRATES * RELEASES:,} releases", plain)
    for count in COMMITS:
        since, data = datetime.fromtimestamp(_time_of(max(COMMITS) - count + 1), UTC), scratch / str(count)
        cost = cratehouse("build", "--direct", repository, "--since", since.isoformat(), "--data", data)
        with connect(data) as db:
            [(events,)] = db.execute("SELECT count(*) FROM events").fetchall()
        row(f"The same with `--since`, over {count:,} commits ({events:,} events)", cost, plain, "that build")


def write_repository(path: Path, commits: int) -> None:
    """Makes a bare repository whose first commit holds all releases, and is followed by `commits` more."""
    subprocess.run(["git", "init", "--quiet", "--bare", "--initial-branch=master", path], check=True)
    with subprocess.Popen(["git", "-C", path, "fast-import", "--quiet"], stdin=subprocess.PIPE, text=True) as git:
        assert git.stdin
        git.stdin.writelines(_commits(commits))
    if git.returncode:
        raise subprocess.CalledProcessError(git.returncode, git.args)


def _commits(count: int) -> Iterator[str]:
    """Yields the commits in the format of `git fast-import`."""
    chance = random.Random(0)
    names = ["".join(chance.choices("abcdefghijklmnop", k=4)) + str(number) for number in range(CRATES)]
    files = {name: [_line(name, patch) for patch in range(RELEASES)] for name in names}
    for number in range(count + 1):
        yield f"commit refs/heads/master\ncommitter A <a@example.com> {_time_of(number)} +0000\ndata 0\n"
        for name in [chance.choice(names)] if number else names:
            if number:
                head, _, state = files[name][patch := chance.randrange(RELEASES)].rpartition(":")
                files[name][patch] = head + (":true}\n" if state.startswith("false") else ":false}\n")
            content = "".join(files[name])
            yield f"M 100644 inline {index_path_of(name)}\ndata {len(content)}\n{content}\n"


def _line(name: str, patch: int) -> str:
    checksum = hashlib.sha256(f"{name} {patch}".encode()).hexdigest()
    features = {f"feature-{number}": [] for number in range(10)}
    record = {"name": name, "vers": f"1.0.{patch}", "deps": [], "cksum": checksum, "features": features}
    return json.dumps(record | {"yanked": False}, separators=(",", ":")) + "\n"


def _time_of(commit: int) -> int:
    return _FIRST_TIME + commit * _SECONDS_APART
