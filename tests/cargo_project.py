"""A package on which the real Cargo runs offline, against an index folder."""

import hashlib
import io
import json
import os
import subprocess
import tarfile
import tomllib

from cratehouse.common.index_layout import index_path_of
from support import write_files, write_index


class CargoProject:
    def __init__(self, folder, index):
        self.folder, self.lockfile = folder, folder / "package" / "Cargo.lock"
        config = f'[source.crates-io]\nreplace-with = "local"\n[source.local]\nlocal-registry = "{folder}/registry"\n'
        write_files(folder, {"home/config.toml": config, "package/lib.rs": "", "registry/.keep": ""})
        (folder / "registry" / "index").symlink_to(index)

    @classmethod
    def on_stubs(cls, folder, records):
        """With an empty package for each release, which `cargo tree` needs."""
        crates = {f"registry/{each['name']}-{each['vers']}.crate": _stub(each) for each in records}
        sums = [hashlib.sha256(content).hexdigest() for content in crates.values()]
        write_files(folder, crates)
        return cls(
            folder, write_index(folder / "index", [a | {"cksum": b} for a, b in zip(records, sums, strict=True)])
        )

    def depending_on(self, crate, version, features=(), rust_version=None, own="cratehouse-probe@0.0.0"):
        # The edition of 2021 needs Rust 1.56.
        manifest = _package(*own.split("@")).replace('"2021"', '"2018"' if rust_version else '"2021"') + (
            f'rust-version = "{rust_version}"\n' if rust_version else ""
        )
        manifest += f'[dependencies]\n{crate} = {{ version = "={version}", features = {json.dumps(list(features))} }}\n'
        write_files(self.folder, {"package/Cargo.toml": manifest})
        return self

    def built(self, target):
        """Each `name version` that `cargo tree -e normal,build` shows below the package. What is locked gets stubs."""
        index, config = self.folder / "registry" / "index", self.folder / "home" / "config.toml"
        self.cargo("generate-lockfile")
        for package in tomllib.loads(self.lockfile.read_text())["package"]:
            if "source" in package:
                lines = (index / index_path_of(package["name"])).read_text().splitlines()
                record = next(each for each in map(json.loads, lines) if each["vers"] == package["version"])
                checksums = json.dumps({"files": {}, "package": package["checksum"]})
                files = {"Cargo.toml": stub_manifest(record), "lib.rs": "", ".cargo-checksum.json": checksums}
                write_files(self.folder / "vendor" / f"{package['name']}-{package['version']}", files)
        vendored = f'[source.crates-io]\nreplace-with = "stubs"\n[source.stubs]\ndirectory = "{self.folder}/vendor"\n'
        usual = config.read_text()
        config.write_text(vendored)
        tree = self.cargo("tree", "--locked", "-e", "normal,build", "--prefix", "none", "--target", target)
        config.write_text(usual)
        return {f"{name} {version[1:]}" for name, version, *_ in map(str.split, tree.splitlines()[1:])}

    def cargo(self, *arguments):
        settings = {"CARGO_HOME": str(self.folder / "home"), "CARGO_RESOLVER_INCOMPATIBLE_RUST_VERSIONS": "fallback"}
        if "rust-version" not in (self.folder / "package" / "Cargo.toml").read_text():
            settings["CARGO_RESOLVER_INCOMPATIBLE_RUST_VERSIONS"] = "allow"
        command = ["cargo", *arguments, "--offline"]
        done = subprocess.run(
            command, cwd=self.lockfile.parent, env=os.environ | settings, capture_output=True, timeout=120
        )
        assert done.returncode == 0, done.stderr.decode()
        return done.stdout.decode()


def _package(name, version):
    return f'lib.path = "lib.rs"\n[package]\nname = "{name}"\nversion = "{version}"\nedition = "2021"\n'


def stub_manifest(record):
    """The `Cargo.toml` of an empty package that declares what a line of the index does."""
    manifest, tables = _package(record["name"], record["vers"]), {}
    for each in record["deps"]:
        kind = {"build": "build-", "dev": "dev-"}.get(each.get("kind"), "")
        target = f"target.{json.dumps(each['target'])}." if each.get("target") else ""
        tables[f"{target}{kind}dependencies.{each['name']}"] = {
            "version": each["req"],
            "package": each.get("package") or each["name"],
            "default-features": each["default_features"],
            "features": [name for name in each["features"] if name],
            "optional": each["optional"],
        }
    tables["features"] = features = dict(record["features"])
    for name, values in (record.get("features2") or {}).items():
        features[name] = features.get(name, []) + values
    for table, fields in tables.items():
        manifest += f"[{table}]\n" + "".join(f'"{key}" = {json.dumps(value)}\n' for key, value in fields.items())
    return manifest


def _stub(record):
    manifest = stub_manifest(record)
    archive = io.BytesIO()
    with tarfile.open(fileobj=archive, mode="w:gz") as tar:
        for name, content in (("Cargo.toml", manifest.encode()), ("lib.rs", b"")):
            member = tarfile.TarInfo(f"{record['name']}-{record['vers']}/{name}")
            member.size = len(content)
            tar.addfile(member, io.BytesIO(content))
    return archive.getvalue()
