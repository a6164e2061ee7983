"""A file that loses its content for a while is damaged: its releases stay, and history records nothing."""

import codecs
import gzip
import io
import shutil
import tarfile

import pytest

from cratehouse import CratehouseError
from registry_server import Registry
from support import GitRegistry, cache_file, dep, lines, release, scan, sidecar, write_files

A, B = lines(release("a"), release("a", "2.0.0")), lines(release("b"))
ALL = ["a 1.0.0", "a 2.0.0", "b 1.0.0"]
DAMAGE = {
    "empty": b"",
    "white space": b" \r\n\t\n",
    "a byte-order mark": codecs.BOM_UTF8,
    "NUL bytes": bytes(len(A)),
    "ending in NUL bytes": lines(release("a")) + bytes(4096),
    "cut off": A[:-20],
    "cut off after one byte": A[:1],
}


def tar(files):
    with tarfile.open(fileobj=(content := io.BytesIO()), mode="w") as archive:
        for name, text in files.items():
            (member := tarfile.TarInfo(name)).size = len(text)
            archive.addfile(member, io.BytesIO(text))
    return content.getvalue()


def state(warehouse):
    warehouse.build()
    return warehouse.releases(), warehouse.column("SELECT DISTINCT path FROM rejects ORDER BY path"), warehouse.events()


@pytest.mark.parametrize("damage", DAMAGE)
@pytest.mark.parametrize("path", ["1/a", "top/se/rd/serde", "re/ad/readme", "a/a-1.0.0.crate.json"])
def test_a_crates_file_is_a_reject_from_the_first_build_on(path, damage):
    assert scan(DAMAGE[damage], path)[1]["path"].to_list() == [path]


def test_every_kind_of_file_in_a_folder(warehouse, tmp_path):
    files = {f"1/{name}": lines(release(name)) for name in "cdefghi"}
    damaged = dict(zip(files, DAMAGE.values(), strict=True)) | {"1/g": bytes(9), "1/h": b'{"name":"h","ve'}
    others = {
        "some.jsonl": A,
        "j-1.0.0.crate.json": sidecar(release("j")),
        "packed.gz": gzip.compress(lines(release("k"))),
        "emptied.tar": tar({"1/l": lines(release("l"))}),
        "zeroed.tar": tar({"1/m": lines(release("m"))}),
    }
    damaged |= dict.fromkeys(others, b"") | {"packed.gz": gzip.compress(b""), "zeroed.tar": bytes(10240)}
    index = write_files(tmp_path / "index", files | others | {"1/b": B, "_SUCCESS": b""})
    releases = warehouse.build(index).releases()
    write_files(index, damaged)
    assert state(warehouse) == (releases, sorted(damaged), [])
    write_files(index, damaged)
    assert state(warehouse) == (releases, sorted(damaged), [])
    write_files(index, files | others)
    assert state(warehouse) == (releases, [], [])


def test_a_member_of_an_archive(warehouse, tmp_path):
    warehouse.build(write_files(tmp_path, {"index.tar": tar({"monday/1/a": A, "monday/1/b": B})}) / "index.tar")
    write_files(tmp_path, {"index.tar": tar({"tuesday/1/a": b"", "tuesday/1/b": B})})
    assert state(warehouse) == (ALL, ["index.tar/tuesday/1/a"], [])


@pytest.mark.parametrize("content", [tar({"1/a": A}), A], ids=["archive", "lines"])
def test_a_source_that_is_one_file_fails_the_build(warehouse, tmp_path, content):
    warehouse.build(write_files(tmp_path, {"index": content}) / "index")
    for damaged in (b"", bytes(1024)):
        write_files(tmp_path, {"index": damaged})
        with pytest.raises(CratehouseError, match="holds no release"):
            warehouse.build()


def test_an_empty_config_does_not_turn_a_registry_into_crates_io():
    with pytest.raises(CratehouseError, match=r"not a registry's config\.json"):
        scan(b"", "config.json")


def test_cargos_cache(warehouse, tmp_path):
    cache = tmp_path / "registry/index/index.crates.io-1949cf8c6b5b557f/.cache"
    write_files(cache, {"1/a": cache_file(release("a"), release("a", "2.0.0")), "1/b": cache_file(release("b"))})
    warehouse.build(tmp_path / "registry")
    write_files(cache, {"1/a": b"", "1/b": cache_file()})
    assert state(warehouse) == (ALL, ["1/a", "1/b"], [])


def test_git_between_two_builds_and_at_one(warehouse, tmp_path):
    registry, whole = GitRegistry(tmp_path / "index"), {"1/a": A, "1/b": B, "some.jsonl": lines(release("c"))}
    registry.commit(files=whole)
    warehouse.build(registry.path)
    for content in DAMAGE.values():
        registry.commit(files=whole | {"1/a": content, "some.jsonl": b""})
        registry.commit(files=whole)
    registry.commit(files=whole | {"1/a": b""})
    assert state(warehouse) == ([*ALL, "c 1.0.0"], ["1/a"], [])
    registry.commit(files={"1/b": B})
    registry.commit(files=whole)
    assert state(warehouse)[2] == ["deleted a 1.0.0", "deleted a 2.0.0", "published a 1.0.0", "published a 2.0.0"]


def test_a_sparse_registry_whose_kept_copies_are_gone(warehouse):
    with Registry() as registry:
        registry.hold(release("a", "1.0.0", dep("b"), dep("absent")), release("b"))
        warehouse.build(registry.source, crates=["a"])
        shutil.rmtree(warehouse.data / "state")
        registry.faults["1/b"] = [b""]
        assert state(warehouse) == (["a 1.0.0", "b 1.0.0"], ["1/b"], [])
        registry.faults["1/b"] = [404]
        assert state(warehouse) == (["a 1.0.0"], [], ["deleted b 1.0.0"])
