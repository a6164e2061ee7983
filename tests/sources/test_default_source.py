"""The sample is built where it was asked for, and never in the place of a warehouse that was lost."""

import shutil

import pytest

from cratehouse import CratehouseError
from support import Warehouse, in_process, release, write_index

pytestmark = pytest.mark.slow


@pytest.fixture(autouse=True)
def in_an_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def build(*arguments):
    return in_process("build", "--direct", *arguments)


@pytest.mark.parametrize("named_by", ["option", "variable"])
def test_an_empty_folder_that_was_named_needs_a_source(warehouse, monkeypatch, named_by):
    if named_by == "variable":
        monkeypatch.setenv("CRATEHOUSE_DATA", str(warehouse.data))
    done = build(*["--data", warehouse.data] * (named_by == "option"))
    assert (done.returncode, "`cratehouse build crates.io`, or `sample`" in done.stderr) == (1, True)
    assert not (warehouse.data / "warehouse.duckdb").exists()
    assert in_process("status", "--max-age", "1h", "--data", warehouse.data).returncode == 1


def test_the_sample_can_be_named_and_is_remembered(warehouse, sample):
    assert build("sample", "--data", warehouse.data).returncode == 0
    write_index(warehouse.data / "raw", [release("other")])
    assert not warehouse.build().summary.published
    assert warehouse.releases() == sample.releases()


def test_a_folder_that_got_the_sample_by_default_refreshes_when_it_is_named_and_gives_way_to_raw(warehouse, sample):
    assert build().returncode == 0
    assert warehouse.build(memory="2GB").releases() == sample.releases()
    write_index(warehouse.data / "raw", [release("other")])
    assert warehouse.build().releases() == ["other 1.0.0"]

    shutil.rmtree(warehouse.data / "raw")
    assert (build().returncode, warehouse.releases()) == (1, ["other 1.0.0"])


def test_a_path_named_sample_is_never_taken_for_the_word(tmp_path):
    warehouse = Warehouse(tmp_path)
    write_index(tmp_path / "sample", [release("mine")])
    with pytest.raises(CratehouseError, match=r"Write \./sample for that path"):
        warehouse.build("sample")
    assert build("./sample", "--data", tmp_path).returncode == 0
    # Inside the data folder it is remembered as `sample`.
    assert warehouse.build().releases() == ["mine 1.0.0"]
