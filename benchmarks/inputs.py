"""Small synthetic inputs that the benchmark adds to the real index."""

import json
import os
import subprocess
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from cratehouse.common import crates_io
from cratehouse.common.index_layout import index_path_of

# Python code that compiles the solver, which happens once for each installation.
COMPILE = "from cratehouse.resolution.engine import machine_code; machine_code.compiled_search()"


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


def flat_projects(folder: Path, *sizes: int) -> tuple[Path, Path, list[Path]]:
    """Returns an index, its OSV records, and a project of each size that depends directly on all of its packages.

    Every fortieth crate has an advisory, and a patched release.
    """
    names, checksum = [f"crate{number}" for number in range(max(sizes))], "0" * 64
    common = {"deps": [], "cksum": checksum, "features": {}, "yanked": False}
    releases = ({"name": name, "vers": version, **common} for name in names for version in ("1.0.0", "1.0.1"))
    files = {"index.jsonl": "".join(json.dumps(release) + "\n" for release in releases)}
    for name in names[::40]:
        ranges = [{"type": "SEMVER", "events": [{"introduced": "0"}, {"fixed": "1.0.1"}]}]
        affected = [{"package": {"ecosystem": "crates.io", "name": name}, "ranges": ranges}]
        record = {"id": f"FLAW-{name}", "modified": "2024-01-01T00:00:00Z", "summary": "A flaw", "affected": affected}
        files[f"osv/{name}.json"] = json.dumps(record)
    own, locked = (
        'name = "app"\nversion = "0.1.0"\n',
        f'source = "registry+{crates_io.INDEX}"\nchecksum = "{checksum}"\n',
    )
    for size in sizes:
        needs = "".join(f'{name} = "1"\n' for name in names[:size])
        packages = "".join(f'[[package]]\nname = "{name}"\nversion = "1.0.0"\n{locked}' for name in names[:size])
        files[f"{size}/Cargo.toml"] = f"[package]\n{own}[dependencies]\n{needs}"
        files[f"{size}/Cargo.lock"] = (
            f"version = 4\n[[package]]\n{own}dependencies = {json.dumps(names[:size])}\n{packages}"
        )
    for path, text in files.items():
        (folder / path).parent.mkdir(parents=True, exist_ok=True)
        (folder / path).write_text(text)
    return folder / "index.jsonl", folder / "osv", [folder / str(size) for size in sizes]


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
