"""Asks the real Cargo, offline, what it locks for a release of an index folder."""

import json
import os
import shutil
import subprocess
import tempfile
import tomllib
from pathlib import Path

import pytest


def cargo_lock(index, crate, version, features=(), defaults=True, as_of=None, timeout=60):
    """The depth of each `name version` in Cargo's lockfile, or None where Cargo fails."""
    if not shutil.which("cargo"):
        pytest.skip("needs Cargo")
    with tempfile.TemporaryDirectory() as scratch:
        home, registry, package = (Path(scratch) / name for name in ("home", "registry", "package"))
        for folder in (home, registry, package):
            folder.mkdir()
        (registry / "index").symlink_to(index)
        (home / "config.toml").write_text(
            f'[source.crates-io]\nreplace-with = "local"\n[source.local]\nlocal-registry = "{registry}"\n'
        )
        (package / "lib.rs").touch()
        (package / "Cargo.toml").write_text(
            '[package]\nname = "cratehouse-probe"\nversion = "0.0.0"\nedition = "2021"\n[lib]\npath = "lib.rs"\n'
            f'[dependencies.probed]\npackage = "{crate}"\nversion = "={version}"\n'
            f"features = {json.dumps(list(features))}\ndefault-features = {json.dumps(defaults)}\n"
        )
        environment = os.environ | {
            "CARGO_HOME": str(home),
            "CARGO_RESOLVER_INCOMPATIBLE_RUST_VERSIONS": "allow",
            "RUSTC_BOOTSTRAP": "1",
        }
        dated = ["-Zunstable-options", "--publish-time", as_of] if as_of else []
        command = ["cargo", "generate-lockfile", "--offline", *dated]
        done = subprocess.run(command, cwd=package, env=environment, capture_output=True, text=True, timeout=timeout)
        if "unexpected argument '--publish-time'" in done.stderr:
            pytest.skip("needs a Cargo that has --publish-time")
        if done.returncode:
            assert any(sign in done.stderr for sign in _RESOLVER_ERRORS), done.stderr
            return None
        return _depths(tomllib.loads((package / "Cargo.lock").read_text())["package"])


_RESOLVER_ERRORS = ("failed to select a version", "no matching package", "cyclic", "failed to get", "could not find")


def _depths(packages):
    by_title = {f"{package['name']} {package['version']}": package for package in packages}
    # A lockfile gives a dependency's version only where its name is not enough.
    titles = {package["name"]: title for title, package in by_title.items()}
    depths, level, depth = {}, {"cratehouse-probe 0.0.0"}, -1
    while level:
        depths |= dict.fromkeys(level, depth)
        named = {name for title in level for name in by_title[title].get("dependencies", ())}
        level, depth = {titles.get(name, name) for name in named} - depths.keys(), depth + 1
    return {title: depth for title, depth in depths.items() if depth >= 0}
