"""Small synthetic inputs that the benchmark adds to the real index."""

import json
import os
import subprocess
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from cratehouse.common import crates_io
from cratehouse.common.index_layout import index_path_of


def private_registry(folder: Path, popular: list[str], crate_count: int = 500) -> Path:
    """Each crate has ten releases, which need two crates of this registry and five of crates.io's `popular` ones."""

    def dependency(name: str, registry: str | None) -> dict[str, object]:
        plain = {"features": [], "optional": False, "default_features": True, "target": None, "kind": "normal"}
        return {"name": name, "req": "*", **plain, "registry": registry}

    names = [f"company-{number}" for number in range(crate_count)]
    for number, name in enumerate(names):
        own = [dependency(other, None) for other in {names[number // 2], names[number // 3]} - {name}]
        public = [dependency(popular[(number + step) % len(popular)], crates_io.INDEX) for step in range(5)]
        common = {"deps": own + public, "cksum": "0" * 64, "features": {}, "yanked": False}
        path = folder / index_path_of(name)
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text("".join(json.dumps({"name": name, "vers": f"1.{n}.0", **common}) + "\n" for n in range(10)))
    return folder


@contextmanager
def clone_behind(original: Path, repository: Path, commits: int) -> Iterator[None]:
    """Makes a clone that lacks the last commits, and gives it those when the block ends."""
    subprocess.run(["git", "clone", "-q", "--bare", "--shared", original, repository], check=True)
    move_head(original, repository, commits)
    yield
    move_head(original, repository, 0)


def move_head(original: Path, repository: Path, behind: int) -> None:
    """Makes a clone show the original as it was that many commits ago."""
    commit = subprocess.check_output(["git", "-C", original, "rev-parse", f"HEAD~{behind}"], text=True).strip()
    subprocess.run(["git", "-C", repository, "update-ref", "HEAD", commit], check=True)


def publish_next_patch(repository: Path, crate: str) -> None:
    """Commits a copy of the crate's last line, with a higher patch number, to a bare repository."""

    def git(*arguments: str, text: str | None = None) -> str:
        identity = ["-c", "user.name=index", "-c", "user.email=index@example.invalid"]
        environment = os.environ | {"GIT_INDEX_FILE": str(repository / "benchmark-index")}
        command = ["git", "-C", repository, *identity, *arguments]
        return subprocess.check_output(command, input=text, text=True, env=environment).strip()

    path = index_path_of(crate)
    lines = git("show", f"HEAD:{path}").split("\n")
    version = json.loads(lines[-1])["vers"]
    series, _, patch = version.rpartition(".")
    lines.append(lines[-1].replace(f'"vers":"{version}"', f'"vers":"{series}.{int(patch) + 1}"'))
    blob = git("hash-object", "-w", "--stdin", text="\n".join(lines) + "\n")
    git("read-tree", "HEAD")
    git("update-index", "--cacheinfo", f"100644,{blob},{path}")
    git("update-ref", "HEAD", git("commit-tree", git("write-tree"), "-p", "HEAD", "-m", "Publish"))
