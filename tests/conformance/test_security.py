"""Advisories against cargo-audit: its recorded answers, and the program itself on lockfiles that Cargo writes."""

import json
import os
import subprocess
import tomllib

import pytest
from typer.testing import CliRunner

from cratehouse.cli import app

LOCKFILES = 80
# Cargo writes the newest lockfile version that a package's `rust-version` can read: 1, 2, 3 and 4.
RUST_VERSIONS = ("1.40", "1.50", "1.70", "1.85")


def test_affected_versions(whole, answers):
    path = str(answers / "affected_versions.tsv.zst")
    expected = whole.rows("FROM read_csv(?, all_varchar = true, delim = '\t', quote = '') ORDER BY ALL", [path])
    assert len(expected) == 28_283
    assert whole.rows("SELECT advisory, crate, version, kind FROM affected_versions ORDER BY ALL") == expected


def test_every_advisory_loads(whole, reference):
    files = sorted(path.stem for path in reference.glob("advisory-db/crates/*/*.md"))
    assert whole.column("SELECT advisory FROM advisories") == files


@pytest.fixture(scope="module")
def cargo_environment(reference, tmp_path_factory):
    home = tmp_path_factory.mktemp("cargo")
    (home / "local").mkdir()
    (home / "local" / "index").symlink_to(reference / "index")
    (home / "config.toml").write_text(
        f'[source.crates-io]\nreplace-with = "local"\n[source.local]\nlocal-registry = "{home / "local"}"\n'
    )
    # With the yank check on, cargo-audit would ask crates.io.
    (home / "audit.toml").write_text("[yanked]\nenabled = false\n")
    return os.environ | {"CARGO_HOME": str(home), "CARGO_RESOLVER_INCOMPATIBLE_RUST_VERSIONS": "allow"}


@pytest.fixture(scope="module")
def lockfiles(answers, cargo_environment, tmp_path_factory):
    """The path of Cargo's lockfile, by the release that it is for."""
    roots = [json.loads(line) for line in (answers / "locks.jsonl").read_text().splitlines()]
    written = {}
    for number, root in enumerate(roots[:: len(roots) // LOCKFILES]):
        folder = tmp_path_factory.mktemp("package")
        (folder / "lib.rs").touch()
        (folder / "Cargo.toml").write_text(
            f'[package]\nname = "cratehouse-probe"\nversion = "0.0.0"\nrust-version = "{RUST_VERSIONS[number % 4]}"\n'
            f'[lib]\npath = "lib.rs"\n[dependencies]\n{root["crate"]} = "={root["version"]}"\n'
        )
        command = ["cargo", "generate-lockfile", "--offline", "--quiet"]
        subprocess.run(command, cwd=folder, env=cargo_environment, check=True)
        written[root["crate"], root["version"]] = folder / "Cargo.lock"
    return written


def test_the_lockfiles_are_of_every_version(lockfiles):
    documents = [tomllib.loads(path.read_text()) for path in lockfiles.values()]
    assert len(documents) >= LOCKFILES
    assert {each.get("version", 1 if "metadata" in each else 2) for each in documents} == {1, 2, 3, 4}


def test_audit_reports_what_cargo_audit_reports(whole, reference, lockfiles, cargo_environment):
    kinds = set()
    for root, path in lockfiles.items():
        command = ["cargo-audit", "audit", "--no-fetch", "--json", "--db", reference / "advisory-db"]
        theirs = subprocess.run(command, cwd=path.parent, env=cargo_environment, capture_output=True, text=True)
        assert theirs.stdout, theirs.stderr
        report = json.loads(theirs.stdout)
        expected = sorted(
            (each["advisory"]["id"], each["package"]["name"], each["package"]["version"], kind)
            for kind, findings in (report["warnings"] | {"vulnerability": report["vulnerabilities"]["list"]}).items()
            for each in findings
        )

        ours = CliRunner().invoke(app, ["audit", str(path), "--format", "json", "--data", str(whole.data)])
        report = json.loads(ours.stdout)
        findings = report["vulnerabilities"] + report["warnings"]
        found = sorted((each["advisory"], each["crate"], each["version"], each["kind"]) for each in findings)
        assert (found, ours.exit_code) == (expected, theirs.returncode), root
        assert all(each["path"][:2] == ["cratehouse-probe 0.0.0", " ".join(root)] for each in findings)
        assert report["checksum_mismatches"] == report["yanked"] == report["deleted"] == []
        assert [each["crate"] for each in report["not_checked"]] == ["cratehouse-probe"]
        kinds |= {kind for *_, kind in found}
    assert kinds >= {"vulnerability", "unsound", "unmaintained"}
