from datetime import UTC, datetime

import pytest

from cratehouse import CratehouseError
from support import line, lines, release, write_files, write_index

A, B, C = release("a"), release("b"), release("c")


def test_snapshots_are_compared(warehouse):
    back = release("back", yanked=True)
    assert warehouse.load(A, B, C, back, release("moved")).events() == []
    started = datetime.now(UTC).replace(tzinfo=None, microsecond=0)
    respelled = dict(reversed(release("moved", links=None).items()))
    changed = [A | {"yanked": True}, B | {"yanked": True, "links": "z"}, release("back"), respelled, release("new")]
    assert warehouse.load(*changed).rows("SELECT crate, event, previous_record FROM events") == [
        ("a", "yanked", None),
        ("b", "modified", line(B)),
        ("b", "yanked", None),
        ("back", "unyanked", None),
        ("c", "deleted", None),
        ("new", "published", None),
    ]
    assert warehouse.value("SELECT min(observed_at) FROM events") >= started
    assert warehouse.load(*changed, C).events()[6:] == ["published c 1.0.0"]
    assert warehouse.rows("SELECT crate, record FROM removed_versions") == [("c", line(C))]


def test_other_sources_are_a_new_baseline_and_keep_the_other_settings(warehouse, tmp_path):
    warehouse.load(A, memory="2GB", models=write_files(tmp_path / "models", {"mine.sql": "SELECT 1"}))
    write_index(tmp_path / "data-index", [A, B])
    write_files(tmp_path / "models", {"mine.sql": "SELECT 2"})
    assert (warehouse.build().value("FROM mine"), warehouse.summary.dropped) == (2, [])
    warehouse.build(write_index(tmp_path / "other", [C]))
    assert (warehouse.releases(), warehouse.events()) == (["c 1.0.0"], ["published b 1.0.0"])
    assert (warehouse.value("FROM mine"), warehouse.summary.dropped) == (2, [str(tmp_path / "data-index")])
    warehouse.build(forget=["models", "memory"])
    assert warehouse.summary.dropped == [f"--models {tmp_path / 'models'}", "--memory 2GB"]
    assert "mine" not in warehouse.column("SHOW TABLES")


def test_nothing_is_published_when_nothing_changed(warehouse, tmp_path):
    first = warehouse.load(A).summary.snapshot
    assert not warehouse.build().summary.published
    write_files(tmp_path / "data-index", {"1/a": lines(A), "README.md": "new"})
    assert (warehouse.build().summary.published, warehouse.summary.snapshot) == (False, first)


def test_nothing_counts_as_deleted_while_its_file_is_unreadable(warehouse, tmp_path):
    def refresh(content):
        return warehouse.build(write_files(tmp_path / "index", {"1/a": content, "1/b": lines(B)}))

    second, third = release("a", "2.0.0"), release("a", "3.0.0")
    refresh(lines(A, second))
    refresh(lines(A, third) + lines(second)[:30])
    assert warehouse.releases() == ["a 1.0.0", "a 2.0.0", "a 3.0.0", "b 1.0.0"]
    assert len(refresh(b"all damaged").releases()) == 4
    assert warehouse.events() == ["published a 3.0.0"]
    assert refresh(lines(A, third)).events() == ["published a 3.0.0", "deleted a 2.0.0"]
    assert warehouse.rows("FROM rejects") == []


def test_a_release_that_another_source_still_has_was_not_deleted(warehouse, tmp_path):
    one, two = write_index(tmp_path / "one", [A, B]), write_index(tmp_path / "two", [A | {"yanked": True}, C])
    assert warehouse.build(one, two).column("SELECT yanked FROM versions") == [True, False, False]
    write_index(two, [C])
    assert warehouse.build().events() == ["unyanked a 1.0.0"]


def test_shrinking_needs_leave(warehouse, tmp_path):
    def keep(count, **options):
        index = write_files(tmp_path, {"index": lines(*(release(f"crate{n}") for n in range(count)))}) / "index"
        return warehouse.build(index, **options).summary.row_counts["crates"]

    assert [keep(1010), keep(909)] == [1010, 909]
    with pytest.raises(CratehouseError, match=r"101 of the warehouse's 909 crates.*--allow-shrink"):
        keep(808)
    assert len(warehouse.events()) == 101
    assert [keep(808, allow_shrink=True), keep(708)] == [808, 708]
    assert len(warehouse.events()) == 302
