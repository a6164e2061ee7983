"""What fixes add to `audit`, and what projects add to a build. Needs Cargo.

python benchmarks/projects.py REFERENCE SCRATCH FIRST_RELEASE

REFERENCE holds `index/`, `index.tar.zst` and `advisory-db/`. FIRST_RELEASE is a checkout of 9b31492.
"""

import os
import shutil
import subprocess
import sys
from itertools import count
from pathlib import Path

import cratehouse
import measuring

PROJECTS = 500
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
        releases = iter(db.execute(_RELEASES).fetchall())
    projects: list[Path] = []
    for number in count():
        if len(projects) == wanted:
            break
        project, chosen = folder / f"project-{number:04}", dict(next(releases) for _ in range(3))
        rust_version, options = _RUST_VERSIONS[number % 4], ["-Zminimal-versions"] * (number % 3 == 0)
        write_manifest(project, {crate: f"={version}" for crate, version in chosen.items()}, rust_version)
        if lock(project, environment, *options):
            write_manifest(project, chosen, rust_version)
            projects.append(project)
        else:
            shutil.rmtree(project)
    return projects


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
        return not subprocess.run(command, cwd=folder, env=environment, capture_output=True, timeout=30).returncode
    except subprocess.TimeoutExpired:
        return False


def main(reference: Path, scratch: Path, first_release: Path) -> None:
    def build(data: Path, *options: object, **environment: str) -> measuring.Cost:
        inputs = [reference / "index.tar.zst", "--advisories", reference / "advisory-db"]
        return measuring.cratehouse("build", "--direct", *inputs, "--data", data, *options, **environment)

    def audit(data: Path, **environment: str) -> measuring.Cost:
        # Exit code 1 is the expected one.
        command = ["sh", "-c", '"$@" > /dev/null; test $? = 1', "sh", sys.executable, "-m", "cratehouse", "audit"]
        costs = [measuring.run(*command, service / "Cargo.lock", "--data", data, **environment) for _ in range(5)]
        return sorted(costs, key=lambda cost: cost.seconds)[2]

    old = {"PYTHONPATH": str(first_release / "pipeline")}
    environment, service = cargo_environment(scratch / "cargo", reference / "index"), scratch / "service"
    write_manifest(service, _SERVICE)
    assert lock(service, environment)
    build(scratch / "old", **old)
    plain = build(scratch / "plain")
    write_projects(scratch / "projects", scratch / "plain", environment, PROJECTS)

    measuring.heading()
    measuring.row("Build", plain)
    watching = build(scratch / "watching", "--projects", scratch / "projects")
    measuring.row(f"Build with {PROJECTS} projects", watching, plain, "the build without them")
    measuring.row("`audit` of 313 packages at 9b31492", before := audit(scratch / "old", **old))
    measuring.row("`audit` of 313 packages, with fixes", audit(scratch / "plain"), before, "9b31492")


if __name__ == "__main__":
    main(*(Path(argument).resolve() for argument in sys.argv[1:]))
