"""Builders for small Cargo projects, and the real Cargo on an index folder."""

import json
import os
import re
import shutil
import subprocess
import tomllib

from typer.testing import CliRunner

from cratehouse.cli import app
from support import ROOT, Warehouse, write_files

OFFICIAL = "registry+https://github.com/rust-lang/crates.io-index"
SUM = "0" * 64
CRITICAL = "CVSS:3.1/AV:N/AC:L/PR:N/UI:N/S:U/C:H/I:H/A:H"
MEDIUM = "CVSS:3.1/AV:N/AC:L/PR:N/UI:N/S:U/C:N/I:L/A:N"


def package(name, version="1.0.0", *dependencies, source=OFFICIAL, checksum=SUM, **fields):
    """An entry of a lockfile."""
    about = {"name": name, "version": version, "source": source, "checksum": source and checksum} | fields
    lines = [f"{key} = {json.dumps(value)}" for key, value in (about | {"dependencies": dependencies}).items() if value]
    return "\n".join(["[[package]]", *lines, "", ""])


def project(*dependencies):
    return package("mine", "0.1.0", *dependencies, source=None)


def manifest(body="", name="mine", version="0.1.0"):
    return f'[package]\nname = "{name}"\nversion = "{version}"\nedition = "2021"\n[lib]\npath = "lib.rs"\n{body}\n'


def write_project(folder, *locked, **tables):
    """A package that depends on each `name version` of `locked`, and its lockfile."""
    pairs = [each.split() for each in locked]
    body = "[dependencies]\n" + "".join(f'{name} = "{version}"\n' for name, version in pairs)
    lockfile = project(*(name for name, _ in pairs)) + "".join(package(*pair) for pair in pairs)
    return write_files(folder, {"Cargo.toml": manifest(body), "Cargo.lock": lockfile})


def run_audit(warehouse, *arguments):
    return CliRunner().invoke(app, ["audit", *map(str, arguments), "--data", str(warehouse.data)])


def audit_json(warehouse, *arguments):
    result = run_audit(warehouse, *arguments, "--format", "json")
    assert result.exit_code in (0, 1), result.output
    return json.loads(result.stdout)


def findings(report):
    keys = ("vulnerabilities", "warnings", "yanked", "deleted", "checksum_mismatches")
    return [each for key in keys for each in report[key]]


def locked_packages(folder):
    return {(each["name"], each["version"]) for each in tomllib.loads((folder / "Cargo.lock").read_text())["package"]}


def raise_requirements(folder, fix):
    """Makes the changes of a `manifest` fix, where a dependency is written as `name = "req"` or has `version` first."""
    text = (folder / "Cargo.toml").read_text()
    for change in fix["changes"]:
        pattern = rf'^({re.escape(change["dependency"])} = (?:{{ version = )?)"[^"]*"'
        text, count = re.subn(pattern, rf'\1"{change["version"].partition("+")[0]}"', text, flags=re.MULTILINE)
        assert count
    (folder / "Cargo.toml").write_text(text)


class Cargo:
    """Offline, with an index folder or a folder of unpacked packages in the place of crates.io."""

    def __init__(self, home, index=None, vendored=None):
        source = f'local-registry = "{home}"' if index else f'directory = "{vendored}"'
        write_files(home, {"config.toml": f'[source.crates-io]\nreplace-with = "local"\n[source.local]\n{source}\n'})
        if index:
            (home / "index").symlink_to(index)
        self.environment = os.environ | {"CARGO_HOME": str(home), "CARGO_NET_OFFLINE": "true"}

    def attempt(self, folder, *command):
        return subprocess.run(command, cwd=folder, env=self.environment, capture_output=True, text=True, timeout=120)

    def run(self, folder, *command):
        done = self.attempt(folder, *command)
        assert done.returncode == 0, (folder, command, done.stderr)
        return done.stdout


def built_case(name, folder, **options):
    """A copy of one of `fixtures/cases` in `folder`, and the warehouse of its index and advisories."""
    shutil.copytree(ROOT / "tests" / "fixtures" / "cases" / name, folder, dirs_exist_ok=True)
    return Warehouse(folder / "data").build(folder / "index", advisories=folder / "advisories", **options)
