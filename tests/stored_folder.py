"""Writes the data folder that stands for a release in `fixtures/formats/`, with that release's own command.

python tests/stored_folder.py COMMIT[-unbuilt]

Run it once for each release. A stored folder is never written again. With `-unbuilt` it is a small one, in which an
advisory is about a package that some crates lock and do not build.
"""

import os
import shutil
import subprocess
import sys
import tarfile
import tempfile
from functools import partial
from pathlib import Path

import duckdb

from advisory_support import advisory, write_advisories
from manual_dump import write_dump
from manual_registry import ADVISORIES, RELEASES
from project_support import CRITICAL, write_project
from support import ROOT, SAMPLE, Warehouse, dep, git, release, write_files, write_index

FORMATS = Path(__file__).parent / "fixtures" / "formats"
APP, GONE = release("app", "1.0.0", dep("log")), release("gone")
BEFORE = [APP, GONE, release("log", "1.0.0")]
AFTER = [APP, release("log", "1.0.0", yanked=True), release("log", "1.1.0")]
FOREIGN = release("billing", "1.0.0", dep("log", registry="https://registry.example/index"))
DATED = {"pubtime": "2023-06-01T12:00:00Z"}
MODELS = {
    "sizes.sql": "CREATE TABLE sizes AS SELECT crate, package_count FROM resolutions",
    "largest.sql": "SELECT max(package_count) AS package_count FROM sizes",
    "doubled.sql": "CREATE MACRO doubled(number) AS 2 * number",
    # A release before format 3 takes the header for prose, and keeps no history.
    "newest_log.sql": "-- key: crate\n-- history: true\n"
    "CREATE TABLE newest_log AS SELECT crate, default_version FROM crates WHERE crate = 'log'",
}
UNBUILT_RELEASES = [
    release("weak", features={"std": []}),
    release(
        "client",
        "1.0.0",
        dep("weak", optional=True),
        features={"default": ["tls"], "tls": ["weak?/std"], "secure": ["dep:weak"]},
    ),
    release("idle", "1.0.0", dep("client")),
    release("busy", "1.0.0", dep("client", features=["secure"])),
]
UNBUILT_ADVISORY = advisory("RUSTSEC-2099-0002", "weak")


def unpack(name, folder):
    with tarfile.open(FORMATS / f"{name}.tar.xz") as tar:
        tar.extraction_filter = lambda member, _: member
        tar.extractall(folder)
    return Warehouse(folder / "data")


def run_release(home, checkout, *arguments):
    environment = os.environ | {"PYTHONPATH": str(checkout / "pipeline"), "PREFECT_HOME": str(checkout / "prefect")}
    command = [sys.executable, "-m", "cratehouse", *map(str, arguments)]
    return subprocess.run(command, cwd=home, env=environment, check=True, stdout=subprocess.PIPE, text=True).stdout


def write_unbuilt(home, run):
    advisories = write_advisories(home / "data" / "advisory-db", UNBUILT_ADVISORY)
    for records in (UNBUILT_RELEASES[:1], UNBUILT_RELEASES):
        run("build", "--direct", write_index(home / "data" / "raw", records), "--advisories", advisories)


def write(home, run):
    """Every input lies inside the data folder, so that a later release can refresh it wherever it is unpacked."""
    data = home / "data"
    scored = advisory("RUSTSEC-2099-0001", "rand", patched=[">= 0.8"], cvss=CRITICAL, aliases=["CVE-2099-0001"])
    options = [
        *(shutil.copytree(SAMPLE, data / "sample"), data / "raw"),
        *("--advisories", write_advisories(data / "advisory-db", *ADVISORIES, scored)),
        *("--dump", write_dump(data / "dump.tar.gz")),
        *("--models", write_files(data / "models", MODELS)),
    ]
    options += ["--projects", data / "projects"] * ("--projects" in run("build", "--help"))
    for records, locked in ((BEFORE, "rand 0.4.6"), (AFTER, "log 1.0.0")):
        dated = [each | DATED for each in (FOREIGN, *records)]
        write_files(write_index(data / "raw", [*RELEASES, *dated]), {"broken": "not a record"})
        write_project(data / "projects" / "mine", "time 0.1.45", locked)
        run("build", "--direct", *options)
    if "warehouse" in run("export", "--help").split("Commands")[-1].split():
        run("export", "warehouse", "exported.duckdb")
    with duckdb.connect(data / "warehouse.duckdb") as db:
        db.execute("CREATE TABLE notes AS SELECT 'mine' AS note; CREATE VIEW names AS SELECT crate FROM crates")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory(dir="/tmp") as home, tempfile.TemporaryDirectory() as checkout:
        commit, _, is_small = sys.argv[1].partition("-")
        git(ROOT, "archive", "--output", f"{checkout}/release.tar", commit)
        subprocess.run(["tar", "-xf", "release.tar"], cwd=checkout, check=True)
        (write_unbuilt if is_small else write)(Path(home), partial(run_release, Path(home), Path(checkout)))
        with tarfile.open(FORMATS / f"{sys.argv[1]}.tar.xz", "x:xz") as tar:
            for path in Path(home).iterdir():
                tar.add(path, path.name)
