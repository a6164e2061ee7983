"""A crawl of the real index, served on loopback, fetches all that Cargo puts in a lockfile."""

import json

from cratehouse.common.index_layout import index_path_of
from cratehouse.sources.sparse.registry import SparseRegistry
from cratehouse.warehouse.layout import DataFolder
from registry_server import Registry
from support import Warehouse


class RealRegistry(Registry):
    def __init__(self, index):
        super().__init__()
        self.index = index

    def content(self, path):
        file = self.index / path
        return file.read_bytes() if path != "config.json" and file.is_file() else super().content(path)


def test_a_crawl_holds_cargos_lockfiles_and_little_of_the_registry(reference, answers, tmp_path):
    locks = [json.loads(line) for line in (answers / "locks.jsonl").read_text().splitlines()][::50]
    with RealRegistry(reference / "index") as registry:
        for lock in locks:
            sparse = SparseRegistry(registry.source, (lock["crate"],), DataFolder(tmp_path), is_only=True)
            sparse.update(None)
            assert {index_path_of(package.split()[0]) for package in lock["packages"]} <= sparse.listing().keys()
            assert len(sparse.listing()) < 4000


def test_a_crawled_warehouse_has_the_lockfiles_of_the_whole_index(reference, whole, tmp_path):
    with RealRegistry(reference / "index") as registry:
        crawled = Warehouse(tmp_path).build(registry.source, crates=["reqwest"])
    query = "FROM lockfiles WHERE list_contains(?, root) ORDER BY ALL"
    crates = [crawled.column("SELECT crate FROM crates")]
    assert crawled.rows(query, crates) == whole.rows(query, crates)
