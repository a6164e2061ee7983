import random
import shutil

import pytest

from cratehouse.sources import mirror as mirroring
from cratehouse.warehouse.layout import DataFolder
from support import GitRegistry, git, release, write_files

pytestmark = pytest.mark.slow

A, B, C = map(release, "abc")


@pytest.fixture
def registry(tmp_path):
    registry = GitRegistry(tmp_path / "index")
    registry.commit(A)
    return registry


@pytest.fixture
def mirror(registry, tmp_path):
    return mirroring.Mirror(registry.url, DataFolder(tmp_path / "data"))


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
    monkeypatch.setattr(mirroring, "MOST_PACKS", 3)
    head, sizes = mirror.fetch(), []
    for number in range(12):
        registry.commit(release("a", cksum=random.Random(number).randbytes(50_000).hex()))
        if squashing:
            registry.squash()
        before, head = head, mirror.fetch(head)
        assert mirror.commit(before)
        sizes.append(sum(path.stat().st_size for path in mirror.git_dir.glob("objects/*/*")))
    assert max(sizes) < 4.5 * sizes[0]


@pytest.mark.parametrize(("remote", "default"), [("sha1", "sha256"), ("sha256", "sha1")])
def test_the_copy_takes_the_hash_of_the_remote(tmp_path, monkeypatch, remote, default):
    monkeypatch.setenv("GIT_DEFAULT_HASH", remote)
    registry = GitRegistry(tmp_path / "index")
    registry.commit(A)
    mirror = mirroring.Mirror(registry.url, DataFolder(tmp_path / "data"))
    with monkeypatch.context() as machine:
        machine.setenv("GIT_DEFAULT_HASH", default)
        git(tmp_path, "init", "--bare", mirror.git_dir)  # As an earlier Cratehouse left it.
        head = mirror.fetch(mirror.fetch())
    assert head == git(registry.path, "rev-parse", "HEAD")


@pytest.mark.parametrize("damage", ["deleted", "cut"])
def test_a_copy_with_any_file_damaged_still_gives_every_commit(registry, mirror, damage):
    first = mirror.fetch()
    registry.commit(A, B)
    published = mirror.fetch(first)
    whole = {path: path.read_bytes() for path in mirror.git_dir.rglob("*") if path.is_file()}
    registry.commit(A, B, C)
    registry.commit(A)
    for path, content in whole.items():
        shutil.rmtree(mirror.git_dir)
        write_files(mirror.git_dir, whole | {path: content[: len(content) // 2]})
        if damage == "deleted":
            path.unlink()
        head = mirror.fetch(published)
        commits = mirror.text("rev-list", head).split()[:3]
        assert commits == git(registry.path, "rev-list", "-3", "HEAD").split(), path
        assert [len(list(mirror.blobs(mirror.files(commit).values()))) for commit in commits] == [1, 3, 2], path


def test_a_build_warns_of_a_damaged_copy_and_loses_no_event(registry, warehouse, caplog):
    warehouse.build(registry.url)
    registry.commit(A, B)
    registry.commit(A)
    [pack] = warehouse.data.glob("state/git/*/objects/pack/*.pack")
    pack.unlink()
    assert warehouse.build().events() == ["published b 1.0.0", "deleted b 1.0.0"]
    assert "so it is fetched again" in caplog.text
