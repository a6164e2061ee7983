"""Replays the real commits of the index. CRATEHOUSE_STEPS sets in how many builds, of about a minute each."""

import csv
import json
import os

import pytest

from cratehouse.common.index_layout import index_path_of
from history_support import from_history, replay
from project_support import manifest
from support import Warehouse, differing_tables, git, write_files

STEPS = int(os.environ.get("CRATEHOUSE_STEPS", 2))
INDEX_TABLES = "versions dependencies features feature_values rejects crates requirements lockfiles resolutions"
INDEX_TABLES += " internal.locked_edges internal.searches internal.picks internal.uses internal.default_dependencies"
EVENTS = "SELECT observed_at::VARCHAR, crate, version, event FROM events"


def only_moves_features(index, time, crate, version):
    """Whether the commit at this time did no more to the release than move entries to or from `features2`."""
    path = index_path_of(crate)
    [commit] = git(index, "rev-list", f"--since={time} +0000", f"--until={time} +0000", "HEAD", "--", path).split()

    def merged(revision):
        records = map(json.loads, git(index, "show", f"{revision}:{path}").splitlines())
        [record] = [each for each in records if each["vers"] == version]
        features = record["features"] | record.get("features2", {})
        # A yank in the same commit is an event of its own.
        return record | {"features": features, "features2": None, "v": None, "yanked": None}

    return merged(f"{commit}~") == merged(commit)


@pytest.fixture(scope="module")
def replayed(reference, tmp_path_factory):
    """The project has no lockfile, so its packages follow the index."""
    folder = tmp_path_factory.mktemp("replay")
    git(folder, "clone", "--bare", "--shared", reference / "index.git", index := folder / "index.git")
    needs = '[dependencies]\nserde = { version = "1", features = ["derive"] }\nreqwest = "0.12"\n'
    project = write_files(folder / "project", {"Cargo.toml": manifest(needs)})
    warehouse = Warehouse(folder / "data")
    return index, warehouse, replay(warehouse, index, STEPS, advisories=reference / "advisory-db", projects=[project])


def test_each_history_gives_the_table_that_each_step_published(replayed):
    _, warehouse, published = replayed
    assert from_history(warehouse, published) == published
    assert all(count for tables in published.values() for count, _ in tables.values())
    for table in ("crates", "resolutions", "exposure"):
        assert len({tables[table] for tables in published.values()}) > max(1, STEPS // 2)


@pytest.fixture(scope="module")
def expected_events(reference, answers):
    index = reference / "index.git"
    with (answers / "events.tsv").open() as file:
        _, *recorded = map(tuple, csv.reader(file, delimiter="\t", quoting=csv.QUOTE_NONE))
    # The answers come from a diff of lines, which takes a move to `features2` for a modification. It is no event.
    expected = [each for each in recorded if each[3] != "modified" or not only_moves_features(index, *each[:3])]
    assert (len(recorded), len(expected)) == (4107, 4075)
    return sorted(expected)


def test_refreshing_over_the_real_commits(expected_events, whole, replayed):
    _, warehouse, _ = replayed
    assert sorted(warehouse.rows(EVENTS)) == expected_events
    fleeting = """SELECT count(DISTINCT (crate, version)) FROM (FROM events WHERE event = 'published')
        SEMI JOIN removed_versions USING (crate, version)"""
    assert warehouse.value(fleeting) == 12
    assert differing_tables(warehouse, whole, INDEX_TABLES.split()) == []


def test_a_first_build_takes_its_past_from_the_real_commits(reference, expected_events, replayed, tmp_path, caplog):
    _, refreshed, _ = replayed
    warehouse = Warehouse(tmp_path / "data").build(reference / "index.git", since="2025-01-01")
    assert "goes back only to 2025-09-25 06:47:15 UTC" in caplog.text
    assert sorted(warehouse.rows(EVENTS)) == expected_events
    for table in ("events", "removed_versions"):
        assert warehouse.rows(f"FROM {table}") == refreshed.rows(f"FROM {table}")
    assert differing_tables(warehouse, refreshed, INDEX_TABLES.split()) == []
