import gzip
import os

import pytest

from cratehouse.common.errors import CratehouseError
from cratehouse.sources import open_sources
from cratehouse.warehouse.layout import DataFolder
from support import cache_file, lines, release, scan, write_files

OFFICIAL, OLDER, PRIVATE = (
    f"registry/index/{name}" for name in ("index.crates.io-1949", "github.com-1ecc6299db9ec823", "example.invalid-01")
)


@pytest.fixture
def home(tmp_path):
    files = {
        "credentials.toml": '[registry]\ntoken = "secret"',
        "registry/src/stray": lines(release("stray")),
        f"{OFFICIAL}/config.json": '{"dl": "https://static.crates.io/crates"}',
        f"{OFFICIAL}/.cache/1/a": cache_file(release("a", yanked=True), release("a", "2.0.0")),
        f"{OLDER}/.cache/1/a": cache_file(release("a")),
        f"{OLDER}/.cache/3/o/old": cache_file(release("old")),
        f"{PRIVATE}/config.json": '{"dl": "https://example.invalid/dl"}',
        f"{PRIVATE}/.cache/1/a": cache_file(release("a", "9.0.0")),
    }
    home = write_files(tmp_path / "cargo", files)
    os.utime(home / OLDER / ".cache/1/a", (0, 0))
    return home


def read(path):
    [source] = open_sources([str(path)], [], DataFolder(path / "unused"))
    return {each.unit: each.stream.read() for each in source.read(list(source.listing()))}


def test_crates_io_is_chosen_and_its_newest_copy_wins(home, warehouse, caplog):
    warehouse.build(home)
    assert warehouse.rows("SELECT crate, version, yanked FROM versions") == [
        ("a", "1.0.0", True),
        ("a", "2.0.0", False),
        ("old", "1.0.0", False),
    ]
    assert warehouse.rows("FROM rejects") == []
    assert PRIVATE in caplog.text


@pytest.mark.parametrize("below", ["registry", "registry/index"])
def test_a_folder_below_the_home_is_the_same_source(home, below):
    assert read(home / below) == read(home)


@pytest.mark.parametrize("below", ["", ".cache", ".cache/1"])
def test_another_registry_is_read_when_named(home, below):
    files = read(home / PRIVATE / below)
    assert (set(files), files["1/a"]) == ({"1/a", "config.json"}, lines(release("a", "9.0.0")).rstrip())


@pytest.mark.parametrize("folder", ["github.com-25cdd57fae9f0462", "github.com-1285ae84e5963aae", "github.com-0"])
def test_crates_io_is_known_under_each_of_its_folder_names(home, folder):
    files = {".cache/1/b": cache_file(release("b"))}
    if folder == "github.com-0":
        files[".git/FETCH_HEAD"] = "0123\t\thttps://github.com/rust-lang/crates.io-index\n"
    write_files(home / "registry/index" / folder, files)
    write_files(home / "registry/index/github.com-1", {".cache/1/c": cache_file(release("c"))})
    assert set(read(home)) == {"1/a", "1/b", "3/o/old", "config.json"}


def test_several_private_registries_are_not_mixed(tmp_path):
    write_files(tmp_path, {f"registry/index/{name}/.cache/1/a": cache_file(release("a")) for name in ("one", "two")})
    with pytest.raises(CratehouseError, match=r"Name one of them: .*one, .*two"):
        read(tmp_path)


def test_no_link_leads_out_of_the_index(home):
    (home / OFFICIAL / ".cache/file").symlink_to(home / "credentials.toml")
    (home / OFFICIAL / ".cache/folder").symlink_to(home)
    assert set(read(home)) == {"1/a", "3/o/old", "config.json"}


@pytest.mark.parametrize("other", ["credentials.toml", "registry/index/x/config.json"])
def test_a_home_without_a_cache_is_not_read_as_files(tmp_path, other):
    write_files(tmp_path, {".package-cache": "", other: "secret"})
    with pytest.raises(CratehouseError, match="is empty"):
        read(tmp_path)


def test_a_file_of_another_cache_version_is_one_reject(home, warehouse):
    headers = {"b": b"\x04\x02\0\0\0", "c": b"\x03\x03\0\0\0", "d": b"\x01", "e": b"\n\x02\0\0\0"}
    for name, header in headers.items():
        content = cache_file(release(name), release(name, "2.0.0"), header=header)
        write_files(home / OFFICIAL / ".cache", {f"1/{name}": content})
    rejects = warehouse.build(home).rows("SELECT path, contains(reason, 'Cratehouse reads 3 and 2') FROM rejects")
    assert rejects == [(f"1/{name}", True) for name in headers]
    assert warehouse.column("SELECT crate FROM crates") == ["a", "old"]


def test_a_cache_file_outside_a_cache_loads():
    records, rejects = scan(gzip.compress(cache_file(release("a"), release("a", "2.0.0"))))
    assert (records["version"].to_list(), rejects.rows()) == (["1.0.0", "2.0.0"], [])


@pytest.mark.parametrize("length", [2, 8, 21, 40, -1])
def test_a_truncated_cache_file_is_an_error(length):
    with pytest.raises(CratehouseError, match="truncated"):
        scan(cache_file(release("a"))[:length])


def test_a_crate_that_comes_or_goes_is_no_event(home, warehouse):
    warehouse.build(home)
    (home / OLDER / ".cache/3/o/old").unlink()
    changed = cache_file(release("a", "2.0.0"), release("a", "3.0.0"))
    write_files(home / OFFICIAL / ".cache", {"1/a": changed, "3/n/new": cache_file(release("new"))})
    assert warehouse.build().releases() == ["a 2.0.0", "a 3.0.0", "new 1.0.0"]
    assert warehouse.events() == ["deleted a 1.0.0", "published a 3.0.0"]
