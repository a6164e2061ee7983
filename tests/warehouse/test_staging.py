"""Staging alone tells what has changed, and keeps the last good rows."""

from datetime import UTC, datetime

import polars as pl
import pytest

from cratehouse.warehouse.layout import parts
from cratehouse.warehouse.manifest import BuildFailure, Entry, Manifest, Snapshot
from cratehouse.warehouse.ranges import ranges_of
from cratehouse.warehouse.schema.projects import PROJECT_PLANS
from cratehouse.warehouse.staging import Staging

FIRST_BUILD = datetime(2024, 1, 1, tzinfo=UTC)


def stage(folder, published, *projects_of_each_part, code="same"):
    staging = Staging(folder / "snapshot", published, sources=[], code=code)
    for part, projects in enumerate(projects_of_each_part):
        rows = [(project, 0, 0, [], [], [], True) for project in projects]
        PROJECT_PLANS.write(pl.DataFrame(rows, PROJECT_PLANS.columns, orient="row"), staging.snapshot, part)
    return staging


def publish(staging, time=FIRST_BUILD):
    entries = staging.with_parts([Entry(PROJECT_PLANS.name, "table", "")])
    return Snapshot(staging.snapshot, Manifest("1", time, {}, code="same", entries=entries, failures=staging.failures))


@pytest.fixture
def published(tmp_path):
    return publish(stage(tmp_path / "first", None, "a", "m", ""))


def test_a_part_that_is_written_again_with_the_same_rows_becomes_a_link(tmp_path, published):
    staging = stage(tmp_path, published, "a", "mn", "")
    assert staging.has_changed(PROJECT_PLANS.name)
    assert [file.stat().st_nlink for file in parts(staging.snapshot, PROJECT_PLANS.name)] == [2, 1, 2]
    assert stage(tmp_path / "same", published, "a", "m", "").can_reuse([PROJECT_PLANS.name])


def test_an_emptied_range_has_changed_although_another_range_was_empty(tmp_path, published):
    staging = stage(tmp_path, published, "a", "", "")
    staging.ranges = ranges_of(["", "m", "x"], ["", "m", "x"])
    assert staging.changed_ranges([PROJECT_PLANS.name]) == [1]


def test_a_range_is_compared_with_its_own_part_after_another_was_split(tmp_path, published):
    staging = stage(tmp_path, published, "a", "b", "m", "")
    staging.ranges = ranges_of(["", "b", "m", "x"], ["", "m", "x"])
    assert staging.changed_ranges([PROJECT_PLANS.name]) == [0, 1]


def test_other_code_reuses_nothing_and_still_changes_no_table(tmp_path, published):
    staging = stage(tmp_path, published, "a", "m", "", code="other")
    assert (staging.can_reuse([PROJECT_PLANS.name]), staging.has_changed(PROJECT_PLANS.name)) == (False, False)


def test_a_published_file_that_was_altered_is_not_linked(tmp_path, published):
    parts(published.path, PROJECT_PLANS.name)[0].write_bytes(b"damaged")
    staging = stage(tmp_path, published, "a", "m", "")
    assert not staging.has_changed(PROJECT_PLANS.name)
    assert PROJECT_PLANS.read(staging.snapshot)["project"].to_list() == ["a"]


def test_last_good_rows_keep_the_time_of_their_first_failure(tmp_path, published):
    failures = [BuildFailure(name, "project", "", "https://me:s3cret@host is gone") for name in ("m", "never read")]
    for day in (2, 3):
        staging = stage(tmp_path / str(day), published, "a")
        staging.keep_last_good(failures, [PROJECT_PLANS.name], "project", part=1)
        assert PROJECT_PLANS.scan(staging.snapshot).collect()["project"].to_list() == ["a", "m"]
        assert [failure.good_at for failure in staging.failures] == [FIRST_BUILD, None]
        assert "s3cret" not in str(staging.failures)
        published = publish(staging, FIRST_BUILD.replace(day=day))
