"""A reader leaves a data folder of another user just as it is. What root wrote there would stop that user's builds."""

import os
import shutil

import duckdb
import pytest

from cratehouse import attach, connect
from cratehouse.warehouse.manifest import shipped_fingerprint
from released import LISTINGS
from stored_folder import unpack
from support import ROOT, Warehouse, in_process

pytestmark = pytest.mark.slow

CASE = ROOT / "tests/fixtures/cases/root-read-stops-builds"
SERVICE = 65534


def files_under(folder):
    """A new hard link shows in the number of links, and a file that came and went in the time of its folder."""
    stats = {path: path.lstat() for path in (folder, *folder.rglob("*"))}
    return {path: (stat.st_uid, stat.st_ino, stat.st_nlink, stat.st_mtime_ns) for path, stat in stats.items()}


@pytest.fixture
def give_away(monkeypatch):
    """Only root can change an owner. Anyone else passes for another user, and like root may still write."""

    def give(folder):
        if os.getuid():
            monkeypatch.setattr(os, "geteuid", lambda: SERVICE)
        for path in [] if os.getuid() else [folder, *folder.rglob("*")]:
            os.lchown(path, SERVICE, SERVICE)

    return give


def read_in_every_way(data, crate, tmp_path):
    for command in (
        ["status", "--verify"],
        ["sql", "FROM crates", "--snapshot", "1"],
        ["resolve", crate],
        ["changes"],
        ["export", "warehouse", tmp_path / "out.duckdb"],
    ):
        done = in_process(*command, "--data", data)
        assert done.returncode == 0, done.stderr
    with duckdb.connect() as mine, connect(data) as db:
        attach(mine, data)
        assert all((crate,) in each.sql("SELECT crate FROM crates").fetchall() for each in (mine, db))
        [(spill,)] = db.sql("SELECT current_setting('temp_directory')").fetchall()
        assert not spill.startswith(str(data))


@pytest.mark.parametrize("commit", sorted(listing.stem for listing in LISTINGS.glob("*.txt")))
def test_a_folder_of_an_earlier_release(commit, give_away, tmp_path):
    data = unpack(commit, tmp_path).data
    # The latest release needs no upgrade while the tables are unchanged, but this test is about one.
    for file in data.glob("parquet/snapshots/*/manifest*.json"):
        file.write_text(file.read_text().replace(shipped_fingerprint(), "0" * 64))
    give_away(data)
    before = files_under(data)
    read_in_every_way(data, "log", tmp_path)
    assert files_under(data) == before


@pytest.mark.parametrize("state", ["as built", "moved", "without state", "without its link"])
def test_a_folder_of_today(warehouse, give_away, tmp_path, state):
    data = warehouse.build(CASE / "index", advisories=CASE / "advisories").build(memory="2GB").data
    if state == "moved":
        data = data.rename(tmp_path / "moved")
    if state == "without state":
        shutil.rmtree(data / "state")
    if state == "without its link":
        (data / "parquet/current").unlink()
    give_away(data)
    before = files_under(data)
    read_in_every_way(data, "alpha", tmp_path)
    assert files_under(data) == before


@pytest.mark.skipif(os.getuid() != 0, reason="only root can change an owner")
def test_a_volume_of_roots_that_holds_the_files_of_a_service(warehouse, give_away, tmp_path):
    data = warehouse.build(CASE / "index").data.rename(tmp_path / "volume")
    give_away(data / "parquet")
    before = files_under(data)
    assert (Warehouse(data).column("SELECT crate FROM crates"), files_under(data)) == (["alpha"], before)
