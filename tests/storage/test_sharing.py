"""`--http-url` shares a store, and so refuses what is private."""

import json

import pytest

from bucket_support import empty_the_disk
from cratehouse import CratehouseError
from project_support import write_project
from support import in_process, release, write_index

ADDRESS = "https://127.0.0.1/crates"
PRIVATE = "sparse+https://registry.example/index/"


def address_at_the_top(bucket):
    address = json.loads(bucket.read("latest.json"))["address"]
    assert address.encode() in bucket.read("warehouse.duckdb")
    return address


def test_the_address_is_remembered_by_the_store_until_it_is_forgotten(bucket):
    bucket.load(release("old"), http_url=ADDRESS)
    empty_the_disk()
    assert address_at_the_top(bucket.load(release("old"), release("new"))) == ADDRESS
    assert f"--http-url {ADDRESS}" in in_process("status", "--data", bucket.data).stdout
    assert address_at_the_top(bucket.build(forget=["http-url"])) == bucket.data


def test_a_data_folder_has_no_address(warehouse):
    with pytest.raises(CratehouseError, match="Give --data a URL"):
        warehouse.load(release("old"), http_url=ADDRESS)


@pytest.mark.parametrize("contents", ["your projects", "a private registry"])
def test_private_contents_never_reach_a_shared_store(bucket, tmp_path, contents):
    index, private = write_index(tmp_path / "index", [release("old")]), write_index(tmp_path / "own", [release("hush")])
    inputs = {"projects": [write_project(tmp_path / "hush", "old 1.0.0")]}
    if contents == "a private registry":
        inputs = {"registries": [f"{PRIVATE}={private}"]}
    sources = [index, private] if "registries" in inputs else [index]
    before = bucket.build(index, http_url=ADDRESS).names("files")
    with pytest.raises(CratehouseError, match=f"it holds {contents}"):
        bucket.build(*sources, **inputs)
    assert bucket.names("files") == before
    assert [name for name in bucket.names() if b"hush" in bucket.read(name)] == []
    assert not bucket.build().summary.published

    assert bucket.build(*sources, **inputs, private=True).summary.published
    assert "Option       --private\n" in in_process("status", "--data", bucket.data).stdout
    # The history still holds it.
    bucket.build(index, forget=["projects"])
    with pytest.raises(CratehouseError, match="history"):
        bucket.build(forget=["private"])


def test_a_store_that_holds_projects_is_not_shared_later(bucket):
    with pytest.raises(CratehouseError, match="it holds your projects"):
        bucket.watch().build(http_url=ADDRESS)
    assert address_at_the_top(bucket) == bucket.data


def test_private_holds_for_one_address_only(bucket):
    bucket.watch().build(http_url=ADDRESS, private=True).build(http_url=ADDRESS, memory="2GB")
    with pytest.raises(CratehouseError, match="it holds your projects"):
        bucket.build(http_url=f"{ADDRESS}-public")
    with pytest.raises(CratehouseError, match="it holds your projects"):
        bucket.build(forget=["http-url"]).build(http_url=ADDRESS)


def test_a_copy_brings_nothing_private_into_a_shared_store(bucket, warehouse, tmp_path):
    bucket.load(release("old"), http_url=ADDRESS)
    assert in_process("copy", bucket.data, warehouse.data).returncode == 0
    warehouse.build(projects=[write_project(tmp_path / "app", "old 1.0.0")])
    done = in_process("copy", warehouse.data, bucket.data)
    assert (done.returncode, "it holds your projects" in done.stderr) == (1, True)
