"""`build --since`, which must give what building at that time and refreshing gives."""

import json
import random
from datetime import UTC, datetime, timedelta

import pytest

from cratehouse import CratehouseError
from cratehouse.ingest.index import history, planning, sightings, timelines
from cratehouse.sources import git as git_source
from cratehouse.sources import mirror
from support import GitRegistry, Warehouse, git, in_process, line, lines, release, write_files, write_index

A, B, C, D = map(release, "abcd")
SECOND = timedelta(seconds=1)
EVENTS = "SELECT observed_at, event, crate FROM events"


@pytest.fixture
def registry(tmp_path):
    return GitRegistry(tmp_path / "index")


@pytest.fixture
def in_small_pieces(monkeypatch):
    """Returns a function after which a few commits cross each limit that bounds the memory."""

    def shrink():
        monkeypatch.setattr(git_source, "PAGE", 4)
        monkeypatch.setattr(sightings, "MOST_VISITS", 5)
        monkeypatch.setattr(sightings, "MOST_REMEMBERED", 8)
        monkeypatch.setattr(timelines, "GROUP_SIZE", 20_000)
        monkeypatch.setattr(history, "COMMITS_AT_A_TIME", 7)
        monkeypatch.setattr(history, "_PART_ROWS", 10)
        monkeypatch.setattr(planning, "PARTITION_SIZE", 500)

    return shrink


def events_since(warehouse):
    status = json.loads(in_process("status", "--format=json", "--data", warehouse.data).stdout)
    return {
        start["source"]: datetime.fromisoformat(start["time"]).replace(tzinfo=None) for start in status["events_since"]
    }


def notes(warehouse, since):
    done = in_process("changes", "--since", since, "--format=json", "--data", warehouse.data)
    return [note for note in json.loads(done.stdout)["notes"] if "begin at" in note]


@pytest.mark.parametrize("address", ["path", "url"])
def test_the_events_start_at_that_time(registry, warehouse, monkeypatch, caplog, address):
    monkeypatch.setattr(mirror, "FIRST_DEPTH", 1)
    for _ in range(6):
        registry.commit(A)
    registry.commit(A, B)
    times = [registry.commit(A, B, C), registry.commit(A | {"yanked": True}, C), registry.commit(A, D)]
    source = str(getattr(registry, address))
    assert warehouse.build(source, since=str(times[0])).rows(EVENTS) == [
        (times[0], "published", "c"),
        (times[1], "yanked", "a"),
        (times[1], "deleted", "b"),
        (times[2], "unyanked", "a"),
        (times[2], "deleted", "c"),
        (times[2], "published", "d"),
    ]
    assert warehouse.rows("FROM removed_versions") == [
        ("b", "1.0.0", times[1], line(B)),
        ("c", "1.0.0", times[2], line(C)),
    ]
    assert "goes back only" not in caplog.text
    if address == "url":
        [copy] = warehouse.data.glob("state/git/*")
        assert git(copy, "rev-list", "--count", "fetched") == "4"

    # A schedule keeps the flag, and an earlier time adds nothing either.
    assert not warehouse.build(since="2001-01-01").summary.published
    later = registry.commit(A, B, D)
    assert warehouse.build(since=str(times[0])).rows(EVENTS)[6:] == [(later, "published", "b")]
    assert events_since(warehouse) == {source: times[0]}
    assert f"Events       of {source} since {times[0]} UTC" in in_process("status", "--data", warehouse.data).stdout
    [only] = notes(warehouse, times[0])
    assert only.endswith("so before that only the events of releases are known.")
    assert notes(warehouse, times[0] - SECOND)[1:] == [
        f"The events of {source} begin at {times[0]} UTC, so earlier ones are missing."
    ]


@pytest.mark.parametrize("kind", ["first commit", "squash", "shallow clone", "shallow remote"])
def test_a_shorter_history_is_reported_and_its_first_commit_publishes_nothing(registry, warehouse, caplog, kind):
    if kind != "first commit":
        registry.commit(A)
    start, source = registry.commit(A, B), registry.path
    if kind == "squash":
        registry.squash()
        start += 60 * SECOND
    time = registry.commit(A, B, C)
    if kind.startswith("shallow"):
        git(source.parent, "clone", "--bare", "--depth=2", registry.url, source := source.with_name("shallow"))
        source = source.as_uri() if kind == "shallow remote" else source
    assert warehouse.build(source, since="2001-01-01").rows(EVENTS) == [(time, "published", "c")]
    assert f"The history of {source} goes back only to {start} UTC" in caplog.text
    assert events_since(warehouse) == {str(source): start}


@pytest.mark.parametrize("address", ["path", "url"])
def test_a_time_after_the_last_commit_gives_no_event(registry, warehouse, caplog, address):
    registry.commit(A)
    registry.commit(A, B)
    assert warehouse.build(getattr(registry, address), since="7d").events() == []
    assert "goes back only" not in caplog.text
    [start] = events_since(warehouse).values()
    assert (datetime.now(UTC).replace(tzinfo=None) - start).days == 7


def test_a_zone_counts_and_that_of_the_machine_does_not(registry, warehouse, monkeypatch):
    monkeypatch.setenv("TZ", "Asia/Tokyo")
    registry.commit(A)
    registry.commit(A, B)
    time = registry.commit(A, B, C)
    typed = f"{time - timedelta(hours=5):%Y-%m-%dT%H:%M:%S}-05:00"
    assert in_process("build", registry.path, "--direct", "--since", typed, "--data", warehouse.data).returncode == 0
    assert warehouse.rows(EVENTS) == [(time, "published", "c")]


def test_a_commit_from_a_wrong_clock_hides_no_other(registry, warehouse):
    registry.commit(A)
    since = registry.commit(A, B)
    registry.time -= 10**6
    registry.commit(A, B, C)
    registry.time += 10**6
    registry.commit(A, B, C, D)
    assert warehouse.build(registry.path, since=since).column("SELECT crate FROM events") == ["b", "c", "d"]


@pytest.mark.parametrize(
    ("since", "message"), [("2999-01-01", "is in the future"), ("May", "no time and no duration"), ("", "no time")]
)
def test_a_wrong_time_is_wrong_usage(tmp_path, since, message):
    done = in_process("build", "sample", "--direct", "--since", since, "--data", tmp_path / "data")
    assert (done.returncode, message in done.stderr, (tmp_path / "data").exists()) == (2, True, False)


def test_without_commits_nothing_is_built_so_that_the_past_can_still_be_had(registry, warehouse):
    registry.commit(A)
    registry.commit(A, B)
    write_files(registry.path, {"1/c": lines(C)})
    with pytest.raises(CratehouseError, match="no source is read from git"):
        warehouse.build(registry.path, since="2001-01-01")
    registry.commit(A, B, C)
    assert warehouse.build(registry.path, since="2001-01-01").events() == ["published b 1.0.0", "published c 1.0.0"]


def test_a_warehouse_that_has_a_snapshot_gains_no_past(registry, warehouse, caplog):
    caplog.set_level("INFO")
    registry.commit(A)
    registry.commit(A, B)
    warehouse.load(A)
    assert warehouse.build(registry.path, since="2001-01-01").events() == []
    assert ("--since has no effect" in caplog.text, events_since(warehouse)) == (True, {})


def test_each_of_several_sources_has_its_own_past(registry, warehouse, tmp_path, caplog):
    private, files = GitRegistry(tmp_path / "private"), write_index(tmp_path / "files", [C, D])
    starts = [registry.commit(A), private.commit(A, B)]
    times = [registry.commit(A, B), registry.commit(A, B, C), private.commit(A | {"yanked": True})]
    copy = tmp_path / "copy"
    git(tmp_path, "clone", "--bare", registry.path, copy)
    sources = [registry.path, private.path, files, copy]
    warehouse.build(*sources, registries=[f"https://git.example/index={private.path}"], since="2001-01-01")
    # `c` was in another source all along.
    assert warehouse.rows(EVENTS)[:2] == [
        (times[2], "yanked", "git.example/index/a"),
        (times[2], "deleted", "git.example/index/b"),
    ]
    assert warehouse.events()[2:] == ["published b 1.0.0"]
    assert events_since(warehouse) == {
        str(registry.path): starts[0],
        str(private.path): starts[1],
        str(copy): starts[0],
    }
    assert f"{files} is not read from git" in caplog.text
    assert [str(files) in note for note in notes(warehouse, starts[0])] == [False, True]


def test_many_deleted_crates_are_no_shrinking(registry, warehouse):
    registry.commit(A, *(release(f"spam{number}") for number in range(150)))
    registry.commit(A)
    assert len(warehouse.build(registry.path, since="2001-01-01").rows("FROM removed_versions")) == 150


@pytest.mark.parametrize("seed", range(3))
def test_it_equals_building_then_and_refreshing(registry, warehouse, tmp_path, in_small_pieces, seed):
    """The commits also damage files, and put a release into a second file."""
    chance, held, names = random.Random(seed), {}, ["a", "b", "c", "long-name-of-a-crate"]

    def commit(changes):
        for _ in range(changes):
            name, version = key = chance.choice(names), f"1.0.{chance.randrange(4)}"
            held[key] = release(name, version, yanked=chance.random() < 0.3, links=chance.choice("xxxy"))
            if chance.random() < 0.3:
                del held[key]
        files = {f"1/{name}": "damaged" for name in "ab" if chance.random() < 0.2}
        files |= {"1/e": lines(release("c", "1.0.3"))} if chance.random() < 0.2 else {}
        return registry.commit(D, *held.values(), files=files)

    since = commit(10) + SECOND
    refreshed = Warehouse(tmp_path / "refreshed").build(registry.path)
    for _ in range(30):
        commit(2)
    registry.commit(D, *held.values(), files={"1/a": "damaged"})
    refreshed.build()
    in_small_pieces()
    warehouse.build(registry.path, since=since)

    assert warehouse.tables() == refreshed.tables()
    for table, time in (("events", "observed_at"), ("removed_versions", "removed_at")):
        # A change that no commit accounts for has the time of its build.
        query = f"SELECT * REPLACE (least({time}, TIMESTAMP '2024-01-01') AS {time}) FROM {table}"
        assert warehouse.rows(query) == refreshed.rows(query) != []
