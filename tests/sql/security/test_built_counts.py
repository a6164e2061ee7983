"""Counts and rankings leave out a package that is locked and never compiled. Lists of locked packages keep it."""

import json

import pytest

from advisory_support import write_advisories
from manual_dump import write_dump
from stored_folder import UNBUILT_ADVISORY, UNBUILT_RELEASES, unpack
from support import Warehouse, dep, in_process, release, write_index

pytestmark = pytest.mark.slow

# From this release on, `idle` builds what it only locked before.
TURNED_ON = release("idle", "1.1.0", dep("client", features=["tls", "secure"]))
EXPOSURE = [("busy", True), ("client", False), ("idle", False), ("weak", True)]


@pytest.fixture(scope="module")
def counted(tmp_path_factory):
    folder = tmp_path_factory.mktemp("counted")
    dated = [each | {"pubtime": "2024-01-01T00:00:00Z"} for each in UNBUILT_RELEASES]
    advisories, dump = write_advisories(folder / "db", UNBUILT_ADVISORY), write_dump(folder / "dump.tar.gz", dated)
    return Warehouse(folder / "data").load(*dated, advisories=advisories, dump=dump)


def became_exposed(warehouse):
    done = in_process("changes", "--format", "json", "--since", "5000w", "--data", warehouse.data)
    return sorted(row["crate"] for row in json.loads(done.stdout)["exposed"])


def test_lists_keep_their_rows(counted):
    assert counted.rows("SELECT root, is_built FROM exposure") == EXPOSURE
    assert counted.rows("SELECT root, is_built FROM unfixable_exposure ORDER BY root") == EXPOSURE
    assert counted.column("SELECT root FROM exposure_history ORDER BY root") == [root for root, _ in EXPOSURE]
    assert counted.column("SELECT crate FROM transitive_dependents('weak') ORDER BY 1") == ["busy", "client", "idle"]


def test_counts(counted):
    assert counted.rows("SELECT exposed_count, direct_count, locked_count FROM advisory_exposure") == [(2, 0, 4)]
    owned = dict(counted.rows("SELECT crate, lockfile_count FROM single_owner_crates"))
    assert owned == {"client": 2, "weak": 1, "idle": 0, "busy": 0}


def test_a_ranking_begins_with_what_is_built(counted):
    assert counted.column("SELECT root FROM exposure_by_downloads") == ["busy", "weak", "idle", "client"]


def test_changes_name_a_crate_when_it_comes_to_build_the_release(warehouse, tmp_path):
    advisories = write_advisories(tmp_path / "db", UNBUILT_ADVISORY)
    warehouse.load(UNBUILT_RELEASES[0], advisories=advisories).load(*UNBUILT_RELEASES)
    assert became_exposed(warehouse) == ["busy"]
    history = warehouse.rows("FROM exposure_history ORDER BY ALL")
    warehouse.load(*UNBUILT_RELEASES, TURNED_ON)
    assert became_exposed(warehouse) == ["busy", "idle"]
    assert warehouse.rows("FROM exposure_history ORDER BY ALL") == history


@pytest.mark.parametrize("is_read_first", [True, False])
def test_an_upgraded_folder_has_true_values_and_no_false_change(tmp_path, is_read_first):
    """Its first build saw `weak` alone, and its second all the other crates."""
    stored = unpack("fbb2ef1-unbuilt", tmp_path)
    if not is_read_first:
        stored.build()
    assert stored.rows("SELECT root, is_built FROM exposure") == EXPOSURE
    assert stored.rows("SELECT exposed_count, locked_count FROM advisory_exposure") == [(2, 4)]
    assert became_exposed(stored) == ["busy"]

    write_index(stored.data / "raw", [*UNBUILT_RELEASES, TURNED_ON])
    assert became_exposed(stored.build()) == ["busy", "idle"]
    periods = "SELECT count(*), count(DISTINCT valid_from), count(valid_to) FROM exposure_history"
    assert stored.rows(periods) == [(4, 2, 0)]
