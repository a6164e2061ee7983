"""A package on which the real Cargo runs offline, against an index folder."""

import hashlib
import io
import json
import os
import subprocess
import tarfile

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


def _stub(record):
    manifest = _package(record["name"], record["vers"])
    for each in record["deps"]:
        table = {"normal": "", "build": "build-", "dev": "dev-"}[each["kind"]] + f"dependencies.{each['name']}"
        fields = {"version": each["req"], "package": each.get("package", each["name"])}
        fields |= {
            "default-features": each["default_features"],
            "features": each["features"],
            "optional": each["optional"],
        }
        manifest += f"[target.'{each['target']}'.{table}]\n" if each["target"] else f"[{table}]\n"
        manifest += "".join(f"{key} = {json.dumps(value)}\n" for key, value in fields.items())
    manifest += "[features]\n" + "".join(f"{key} = {json.dumps(value)}\n" for key, value in record["features"].items())
    archive = io.BytesIO()
    with tarfile.open(fileobj=archive, mode="w:gz") as tar:
        for name, content in (("Cargo.toml", manifest.encode()), ("lib.rs", b"")):
            member = tarfile.TarInfo(f"{record['name']}-{record['vers']}/{name}")
            member.size = len(content)
            tar.addfile(member, io.BytesIO(content))
    return archive.getvalue()
