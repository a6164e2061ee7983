"""The generator of the synthetic benchmark index."""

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
