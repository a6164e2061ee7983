"""Projects that the real Cargo locked at old releases of the whole index."""

import os
import shutil
import subprocess
from concurrent.futures import ThreadPoolExecutor
from itertools import count, cycle, islice
from pathlib import Path

import cratehouse

# Cargo writes the newest lockfile version that a package's `rust-version` can read: 1, 2, 3 and 4.
_RUST_VERSIONS = ("1.40", "1.50", "1.70", "1.85")
# Releases of any age, of crates that many others use.
_RELEASES = """
    SELECT crate, split_part(version, '+', 1) FROM versions JOIN crates USING (crate)
    WHERE dependent_count >= 100 AND version <> default_version AND NOT yanked AND invalid_reason IS NULL
        AND prerelease IS NULL
    QUALIFY row_number() OVER (PARTITION BY crate ORDER BY md5(crate || version)) <= 3
    ORDER BY md5(version || crate)
"""
# A service that nobody has updated for five years. It locks 313 packages.
_SERVICE = {"actix-web": "3", "chrono": "=0.4.19", "clap": "2", "criterion": "0.3", "image": "0.23", "prost": "0.6"}
_SERVICE |= {"reqwest": "0.10", "rusqlite": "0.24"}


def cargo_environment(home: Path, index: Path) -> dict[str, str]:
    """Cargo then reads `index` in the place of crates.io, and never uses the network."""
    home.mkdir(parents=True)
    (home / "index").symlink_to(index)
    (home / "config.toml").write_text(
        f'[source.crates-io]\nreplace-with = "local"\n[source.local]\nlocal-registry = "{home}"\n'
    )
    return os.environ | {"CARGO_HOME": str(home), "CARGO_NET_OFFLINE": "true", "RUSTC_BOOTSTRAP": "1"}


def write_projects(folder: Path, data: Path, environment: dict[str, str], wanted: int) -> list[Path]:
    """Projects that Cargo locked at three old releases each. A third of them also have the oldest indirect ones."""
    with cratehouse.connect(data) as db:
        releases = cycle(db.execute(_RELEASES).fetchall())

    def attempt(number: int, chosen: dict[str, str]) -> Path | None:
        project = folder / f"project-{number:04}"
        rust_version, options = _RUST_VERSIONS[number % 4], ["-Zminimal-versions"] * (number % 3 == 0)
        write_manifest(project, {crate: f"={version}" for crate, version in chosen.items()}, rust_version)
        if not lock(project, environment, *options):
            shutil.rmtree(project)
            return None
        write_manifest(project, chosen, rust_version)
        return project

    projects, numbers = list[Path](), count()
    with ThreadPoolExecutor(2) as pool:
        while missing := wanted - len(projects):
            choices = [dict(islice(releases, 3)) for _ in range(missing)]
            projects += filter(None, pool.map(attempt, islice(numbers, missing), choices))
    return projects


def write_project_of_size(folder: Path, data: Path, environment: dict[str, str], packages: int) -> int:
    """Adds requirements on old releases until the lockfile has that many packages. Returns how many it has."""
    with cratehouse.connect(data) as db:
        releases = iter(db.execute(_RELEASES).fetchall())
    chosen, count = dict[str, str](), 0
    while count < packages:
        more = dict(islice(releases, 1 + (packages - count) // 200)) | chosen
        write_manifest(folder, more)
        if lock(folder, environment):
            chosen, count = more, (folder / "Cargo.lock").read_text().count("[[package]]")
    return count


def write_manifest(folder: Path, dependencies: dict[str, str], rust_version: str = "1.85") -> None:
    folder.mkdir(parents=True, exist_ok=True)
    (folder / "Cargo.toml").write_text(
        f'[package]\nname = "cratehouse-probe"\nversion = "0.0.0"\nrust-version = "{rust_version}"\n'
        '[lib]\npath = "lib.rs"\n[dependencies]\n'
        + "".join(f'{name} = "{req}"\n' for name, req in dependencies.items())
    )


def lock(folder: Path, environment: dict[str, str], *options: str) -> bool:
    command = ["cargo", "generate-lockfile", *options]
    try:
        return not subprocess.run(command, cwd=folder, env=environment, capture_output=True, timeout=10).returncode
    except subprocess.TimeoutExpired:
        return False


def write_service(folder: Path, environment: dict[str, str]) -> Path:
    write_manifest(folder, _SERVICE)
    assert lock(folder, environment)
    return folder / "Cargo.lock"
