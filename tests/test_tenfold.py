"""The generator of the synthetic benchmark index, and what a build of that size needs."""

import gc

from cratehouse.resolution.store.arrays import Arrays, GrowingArrays
from support import Warehouse, dep, release
from tenfold import generate


def test_each_copy_resolves_like_the_original(warehouse, tmp_path):
    warehouse.load(
        release("leaf", features={"more": ["far"]}, deps=[dep("far", optional=True)]),
        release("far"),
        release("plain", "1.0.0", dep("far"), dep("other", package="leaf")),
        release("asking", "1.0.0", dep("leaf"), features2={"default": ["leaf/more"]}, v=2),
    )
    copies = Warehouse(tmp_path / "copies").build(generate(warehouse.data, tmp_path / "copies.tar.zst", copies=3))
    locked = "SELECT $prefix || root, $prefix || crate, depth FROM lockfiles"
    expected = [row for prefix in ("", "c1-", "c2-") for row in warehouse.rows(locked, {"prefix": prefix})]
    assert sorted(copies.rows(locked, {"prefix": ""})) == sorted(expected)
    assert copies.rows("SELECT count(published_at), count(invalid_reason) FROM versions") == [(12, 0)]


def test_a_build_frees_the_crates_that_it_loaded_without_waiting_for_the_garbage_collector(warehouse):
    """A large registry is loaded group by group, and the collector may not run once in that time."""

    def loaded():
        return [each for each in gc.get_objects() if type(each) in (Arrays, GrowingArrays)]

    gc.collect()
    before = loaded()
    gc.disable()
    try:
        warehouse.load(release("app", "1.0.0", dep("log")), release("log"))
        assert loaded() == before
        warehouse.load(release("app", "1.0.0", dep("log")), release("log"), release("log", "1.1.0"))
        assert loaded() == before
    finally:
        gc.enable()
