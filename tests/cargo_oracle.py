"""Asks the real Cargo, offline, what it locks from an index folder."""

import json
import os
import shutil
import subprocess
import tempfile
import tomllib
from pathlib import Path

import pytest

PROBE = "cratehouse-probe 0.0.0"
_RESOLVER_ERRORS = (
    "failed to select a version",
    "no matching package",
    "cyclic",
    "failed to get",
    "could not find",
    "Attempting to resolve a dependency with more than one crate",
)


class Cargo:
    """A Cargo home in `folder` whose crates.io is `index`, and the place for a workspace."""

    def __init__(self, folder, index, timeout=60):
        if not shutil.which("cargo"):
            pytest.skip("needs Cargo")
        self.home, registry, self.workspace = (Path(folder) / name for name in ("home", "registry", "package"))
        self.timeout = timeout
        for each in (self.home, registry, self.workspace):
            each.mkdir(parents=True)
        (registry / "index").symlink_to(index)
        (self.home / "config.toml").write_text(
            f'[source.crates-io]\nreplace-with = "local"\n[source.local]\nlocal-registry = "{registry}"\n'
        )

    def write_package(self, name, rest, folder="."):
        """`rest` goes on in the manifest's `[package]` table."""
        (self.workspace / folder).mkdir(exist_ok=True)
        (self.workspace / folder / "lib.rs").touch()
        (self.workspace / folder / "Cargo.toml").write_text(
            f'[lib]\npath = "lib.rs"\n[package]\nname = "{name}"\nversion = "0.0.0"\nedition = "2015"\n{rest}'
        )

    def run(self, *arguments, incompatible_rust="allow"):
        """The sorted dependencies of each `name version` in the lockfile afterwards, or None where Cargo fails."""
        environment = os.environ | {
            "CARGO_HOME": str(self.home),
            "CARGO_RESOLVER_INCOMPATIBLE_RUST_VERSIONS": incompatible_rust,
            "RUSTC_BOOTSTRAP": "1",
        }
        command = ["cargo", *arguments, "--offline"]
        done = subprocess.run(
            command, cwd=self.workspace, env=environment, capture_output=True, text=True, timeout=self.timeout
        )
        if "unexpected argument '--publish-time'" in done.stderr:
            pytest.skip("needs a Cargo that has --publish-time")
        if done.returncode:
            assert any(sign in done.stderr for sign in _RESOLVER_ERRORS), done.stderr
            return None
        packages = tomllib.loads((self.workspace / "Cargo.lock").read_text())["package"]
        # A lockfile gives a dependency's version only where its name is not enough. Its oldest format adds the source.
        titles = {package["name"]: f"{package['name']} {package['version']}" for package in packages}
        return {
            f"{package['name']} {package['version']}": sorted(
                titles.get(name, name.partition(" (")[0]) for name in package.get("dependencies", ())
            )
            for package in packages
        }


def cargo_graph(index, crate, version, features=(), defaults=True, as_of=None, rust_version=None, timeout=60):
    """What `Cargo.run` gives for a package that depends on this release alone, without that package."""
    with tempfile.TemporaryDirectory() as scratch:
        cargo = Cargo(scratch, index, timeout)
        cargo.write_package(
            PROBE.split()[0],
            (f'rust-version = "{rust_version}"\n' if rust_version else "")
            + f'[dependencies.probed]\npackage = "{crate}"\nversion = "={version}"\n'
            f"features = {json.dumps(list(features))}\ndefault-features = {json.dumps(defaults)}\n",
        )
        dated = ["-Zunstable-options", "--publish-time", as_of] if as_of else []
        graph = cargo.run("generate-lockfile", *dated, incompatible_rust="fallback" if rust_version else "allow")
    return graph and {title: dependencies for title, dependencies in graph.items() if title != PROBE}


def cargo_lock(index, crate, version, features=(), defaults=True, as_of=None, timeout=60):
    """The depth of each `name version` in Cargo's lockfile, or None where Cargo fails."""
    graph = cargo_graph(index, crate, version, features, defaults, as_of, timeout=timeout)
    if graph is None:
        return None
    depths, level, depth = {}, set(graph).difference(*graph.values()), 0
    while level:
        depths |= dict.fromkeys(level, depth)
        level, depth = {child for title in level for child in graph[title]} - depths.keys(), depth + 1
    return depths
