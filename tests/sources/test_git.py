import os

import pytest

from cratehouse import CratehouseError
from cratehouse.sources import open_sources
from cratehouse.sources.repository import Repository
from cratehouse.warehouse.layout import DataFolder
from support import GitRegistry, Warehouse, git, line, lines, release, write_files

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


def test_a_refresh_gets_the_listing_of_a_rebuild_without_making_one(registry, warehouse, tmp_path, monkeypatch):
    registry.commit(A, B, C, files={"README.md": "One"})
    warehouse.build(registry.path)
    registry.commit(A, B, C, files={"README.md": "Two"})
    assert not warehouse.build().summary.published
    (registry.path / "link").symlink_to("README.md")
    registry.commit(A | {"yanked": True}, C, D, files={"README.md": "One", ".github/notes": "None of the index."})
    with monkeypatch.context() as patch:
        patch.setattr(Repository, "files", lambda *_: pytest.fail("The whole tree was listed."))
        warehouse.build()
    units = "FROM internal.units"
    assert warehouse.rows(units) == Warehouse(tmp_path / "fresh").build(registry.path).rows(units)
    assert warehouse.releases() == ["a 1.0.0", "c 1.0.0", "d 1.0.0"]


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
def program(tmp_path):
    """A program that leaves the file `ran` next to itself."""
    path = write_files(tmp_path, {"program": f"#!/bin/sh\ntouch {tmp_path}/ran\nexit 1\n"}) / "program"
    path.chmod(0o755)
    return path


def read(path):
    [source] = open_sources([str(path)], [], DataFolder(path / "unused"))
    source.update(None)
    return source.kind, [document.stream.read() for document in source.read(list(source.listing()))]


@pytest.mark.parametrize("setting", ["core.fsmonitor", "filter.a.clean", "filter.a.process", "filter.a=b.clean"])
def test_reading_a_folder_runs_no_program_of_its_settings(registry, program, setting):
    write_files(registry.path, {".git/info/attributes": f"* filter={setting.split('.')[1]}"})
    git(registry.path, "config", setting, program)
    git(registry.path, "config", "filter.a.required", "true")
    os.utime(registry.path / "1/a", (0, 0))
    assert read(registry.path) == ("files" if "=" in setting else "git", [lines(A)])
    assert not program.with_name("ran").exists()


def test_reading_runs_no_filter_of_a_submodule(registry, program):
    inner = GitRegistry(registry.path / "inner")
    inner.commit(B)
    git(registry.path, "add", "inner")
    git(registry.path, "commit", "-m", "Add")
    write_files(inner.path, {".git/info/attributes": "* filter=a"})
    git(inner.path, "config", "filter.a.clean", program)
    os.utime(inner.path / "1/b", (0, 0))
    assert read(registry.path) == ("git", [lines(A)])
    assert not program.with_name("ran").exists()


def test_a_missing_object_is_not_fetched(registry, program):
    settings = {"url": registry.url, "promisor": "true", "uploadpack": program}
    for name, value in settings.items():
        git(registry.path, "config", f"remote.origin.{name}", value)
    blob = git(registry.path, "rev-parse", "HEAD:1/a")
    (registry.path / ".git/objects" / blob[:2] / blob[2:]).unlink()
    with pytest.raises(CratehouseError, match="git fsck"):
        read(registry.path)
    assert not program.with_name("ran").exists()


def test_a_new_file_is_seen_whatever_git_is_set_to_show(registry):
    git(registry.path, "config", "status.showUntrackedFiles", "no")
    write_files(registry.path, {"1/b": lines(B)})
    assert read(registry.path) == ("files", [lines(A), lines(B)])


def test_a_git_that_is_too_old_is_named(registry, tmp_path, monkeypatch):
    write_files(tmp_path, {"bin/git": "#!/bin/sh\necho git version 2.25.1\n"})
    (tmp_path / "bin/git").chmod(0o755)
    monkeypatch.setenv("PATH", str(tmp_path / "bin"))
    with pytest.raises(CratehouseError, match=r"needs git 2\.29 or later, and found git version 2\.25\.1"):
        read(registry.path)
