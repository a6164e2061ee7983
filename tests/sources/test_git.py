import random

import pytest

from cratehouse import CratehouseError
from cratehouse.sources import repository
from cratehouse.warehouse.layout import DataFolder
from support import GitRegistry, git, line, lines, release, write_files

A, B, C, D = map(release, "abcd")


@pytest.fixture
def registry(tmp_path):
    registry = GitRegistry(tmp_path / "index")
    registry.commit(A)
    return registry


@pytest.mark.parametrize("address", ["path", "url"])
def test_every_commit_is_history_also_across_a_squash(registry, warehouse, address):
    warehouse.build(getattr(registry, address))
    times = [registry.commit(A, B), registry.commit(A | {"yanked": True}), registry.commit(A)]
    assert warehouse.build().rows("SELECT observed_at, event, crate FROM events") == [
        (times[0], "published", "b"),
        (times[1], "yanked", "a"),
        (times[1], "deleted", "b"),
        (times[2], "unyanked", "a"),
    ]
    assert warehouse.rows("FROM removed_versions") == [("b", "1.0.0", times[1], line(B))]
    assert not warehouse.build().summary.published

    registry.squash()
    assert not warehouse.build().summary.published
    registry.commit(A, C)
    registry.squash()
    registry.commit(A, C, D)
    registry.commit(A, C)
    assert warehouse.build().events()[4:] == ["published c 1.0.0", "published d 1.0.0", "deleted d 1.0.0"]
    assert warehouse.releases() == ["a 1.0.0", "c 1.0.0"]


def test_a_past_told_again_is_no_event(registry, warehouse):
    registry.commit(A, B)
    registry.commit(A, B, C)
    warehouse.build(registry.path)
    registry.commit(A, B, C, D)
    git(registry.path, "rebase", "--force-rebase", "--root", time=registry.time + 1)
    assert warehouse.build().events() == ["published d 1.0.0"]


def test_a_merge_from_the_side_is_no_deletion(registry, warehouse):
    git(registry.path, "branch", "side")
    registry.commit(A, B)
    warehouse.build(registry.path)
    git(registry.path, "checkout", "side")
    registry.commit(A, C)
    git(registry.path, "merge", "master", "-m", "Merge", time=registry.time + 1)
    assert warehouse.build().events() == ["published c 1.0.0"]


def test_damage_between_two_runs_is_no_event(registry, warehouse):
    warehouse.build(registry.path)
    registry.commit(A, files={"1/a": "damaged", "config.json": "{"})
    registry.commit(A, B, files={"config.json": "{}"})
    assert warehouse.build().events() == ["published b 1.0.0"]

    later = [A | {"yanked": True}, release("a", "2.0.0"), B]
    registry.commit(*later)
    registry.commit(*later, files={"1/a": "damaged"})
    assert warehouse.build().events() == ["published b 1.0.0"]
    registry.commit(*later)
    assert warehouse.build().events() == ["published b 1.0.0", "yanked a 1.0.0", "published a 2.0.0"]


def test_a_working_tree_with_changes_is_read_as_files(registry, warehouse, caplog):
    write_files(registry.path, {"1/b": lines(B)})
    assert warehouse.build(registry.path).releases() == ["a 1.0.0", "b 1.0.0"]
    assert "uncommitted" in caplog.text


def test_unusable_repositories(tmp_path, warehouse):
    git(tmp_path, "init", "--bare", "empty.git")
    with pytest.raises(CratehouseError, match="has no commit"):
        warehouse.build(tmp_path / "empty.git")
    with pytest.raises(CratehouseError, match="Cannot fetch"):
        warehouse.build((tmp_path / "absent.git").as_uri())


@pytest.fixture
def mirror(registry, tmp_path):
    return repository.Mirror(registry.url, DataFolder(tmp_path / "data"))


def test_the_first_fetch_takes_no_history(registry, mirror):
    registry.commit(A, B)
    assert mirror.text("rev-list", mirror.fetch()) == git(registry.path, "rev-parse", "HEAD")


def test_a_killed_fetch_does_not_block_the_next(registry, mirror):
    head = mirror.fetch()
    write_files(mirror.git_dir, dict.fromkeys(["shallow.lock", "config.lock", "refs/heads/fetched.lock"], ""))
    registry.commit(A, B)
    assert mirror.fetch(head) == git(registry.path, "rev-parse", "HEAD")


@pytest.mark.parametrize("squashing", [False, True])
def test_the_local_copy_stays_bounded(registry, mirror, monkeypatch, squashing):
    monkeypatch.setattr(repository, "_MOST_PACKS", 3)
    head, sizes = mirror.fetch(), []
    for number in range(12):
        registry.commit(release("a", cksum=random.Random(number).randbytes(50_000).hex()))
        if squashing:
            registry.squash()
        before, head = head, mirror.fetch(head)
        assert mirror.commit(before)
        sizes.append(sum(path.stat().st_size for path in mirror.git_dir.glob("objects/*/*")))
    assert max(sizes) < 4.5 * sizes[0]
