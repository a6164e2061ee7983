"""A crawl of the real index, served on loopback, fetches all that Cargo puts in a lockfile."""

import json

from cratehouse.index_layout import index_path_of
from cratehouse.layout import DataFolder
from cratehouse.sources.sparse import SparseRegistry
from registry_server import Registry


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
            print(lock["crate"], len(sparse.listing()))
            assert {index_path_of(package.split()[0]) for package in lock["packages"]} <= sparse.listing().keys()
            assert len(sparse.listing()) < 4000
