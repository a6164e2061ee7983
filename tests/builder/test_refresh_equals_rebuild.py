import os
import random

import pytest

from cratehouse.ingest.index import planning
from cratehouse.resolution.stage import all_crates
from cratehouse.warehouse import replacing
from cratehouse.warehouse.layout import parts
from support import GitRegistry, Warehouse, dep, internal_rows, lines, release, write_files, write_index

NAMES = ["Abc", "a", "ab", "abcd", "b-sys", "core", "derive", "io", "log", "net", "util", "zip"]


class World:
    """A registry that changes at random, and knows the events that it caused."""

    def __init__(self, seed):
        self.random = random.Random(seed)
        self.releases = {}
        self.events = []

    def publish(self):
        choose = self.random.choice
        name, version = choose(NAMES), choose(["0.1.", "1.0.", "1.1.", "2.0."]) + choose(["0", "1", "2", "3-rc.1"])
        if (name, version) not in self.releases:
            self.releases[name, version] = self.make(name, version)
            self.events.append(f"published {name} {version}")

    def make(self, name, version):
        choose = self.random.choice
        deps = [
            dep(
                other,
                choose(["*", "*", "*", "^1", "^1", ">=1.1", "^0.1", "~1.0", "<1.1.1", "=1.1.0"]),
                optional=choose([True, False, False]),
                features=choose([[], ["extra"]]),
            )
            for other in self.random.sample([other for other in NAMES if other != name], choose([0, 1, 1, 2, 3]))
        ]
        optional = [each["name"] for each in deps if each["optional"]]
        features = {"default": optional[:1], "extra": [f"{other}?/extra" for other in optional]}
        links = choose([None] * 9 + ["z"])
        return release(name, version, *deps, features=features, links=links, cksum=self.random.randbytes(32).hex())

    def change(self):
        action = self.random.choice(["publish", "publish", "yank", "yank", "modify", "delete", "delete crate"])
        key = self.random.choice(sorted(self.releases))
        old = self.releases[key]
        if action == "publish":
            self.publish()
        elif action == "yank":
            self.releases[key] = old | {"yanked": not old["yanked"]}
            self.events.append(f"{'unyanked' if old['yanked'] else 'yanked'} {' '.join(key)}")
        elif action == "modify":
            self.releases[key] = self.make(*key) | {"yanked": old["yanked"]}
            self.events.append(f"modified {' '.join(key)}")
        else:
            for gone in [key] if action == "delete" else sorted(each for each in self.releases if each[0] == key[0]):
                del self.releases[gone]
                self.events.append(f"deleted {' '.join(gone)}")


@pytest.mark.parametrize(("seed", "address", "folds_early"), [(1, "url", False), (2, "path", False), (3, "path", True)])
def test_refresh_equals_rebuild(tmp_path, warehouse, monkeypatch, seed, address, folds_early):
    monkeypatch.setattr(planning, "RECENT_SHARE", 0.2 if folds_early else 1)
    if folds_early:
        monkeypatch.setattr(replacing, "MOST_CRATES", 6)
    world, registry = World(seed), GitRegistry(tmp_path / "index")
    for _ in range(40):
        world.publish()
    registry.commit(*world.releases.values())
    world.events.clear()
    with monkeypatch.context() as patch:
        patch.setattr(planning, "PARTITION_SIZE", 2500)
        warehouse.build(getattr(registry, address))
    for run, changes in enumerate([1, 3, 8, 25]):
        for number in range(changes):
            # The last run grows the registry, so that partitions split.
            for act in [world.publish] * 4 if changes > 20 else [world.change]:
                act()
            registry.commit(*world.releases.values())
            if number == 0 and world.random.random() < 0.5:
                registry.squash()
        with monkeypatch.context() as patch:
            patch.setattr(planning, "PARTITION_SIZE", 2500)
            warehouse.build()
        fresh = Warehouse(tmp_path / f"fresh-{run}").build(registry.path)
        assert warehouse.tables() == fresh.tables()
        assert internal_rows(warehouse) == internal_rows(fresh)
        assert sorted(warehouse.events()) == sorted(world.events)
    assert len(parts(warehouse.data / "parquet/current", "versions")) > 6
    assert warehouse.value("SELECT max(depth) FROM lockfiles") > 1


def test_a_change_to_a_crate_that_was_backed_out_of_is_noticed(warehouse):
    records = [release("root", "1.0.0", dep("a")), release("a"), release("a", "1.1.0", dep("b")), release("c")]
    query = "SELECT crate || ' ' || version FROM lockfiles WHERE root = 'root' AND depth > 0"
    assert warehouse.load(*records, release("b", "1.0.0", dep("c", "^2"))).column(query) == ["a 1.0.0"]
    records += [release("b", "1.0.0", dep("c", "^2")), release("c", "2.0.0")]
    assert warehouse.load(*records).column(query) == ["a 1.1.0", "b 1.0.0", "c 2.0.0"]


def test_an_old_release_that_changes_the_order_of_the_search_is_noticed(warehouse):
    """The newest `a` and the newest `b` exclude each other, so the one with fewer candidates stays."""
    records = [release("root", "1.0.0", dep("a"), dep("b")), release("a"), release("b"), release("b", "1.1.0")]
    records.append(release("a", "1.1.0", dep("b", "<1.1")))
    query = "SELECT version FROM lockfiles WHERE root = 'root' AND depth > 0"
    assert warehouse.load(*records).column(query) == ["1.1.0", "1.0.0"]
    assert warehouse.load(*records, release("a", "1.0.1")).column(query) == ["1.0.1", "1.1.0"]


def test_all_crates_are_resolved_again_when_many_are_affected(tmp_path, warehouse, monkeypatch):
    monkeypatch.setattr(planning, "PARTITION_SIZE", 400)
    monkeypatch.setattr(all_crates, "SMALL_REGISTRY", 0)
    records = [release(name, "1.0.0", *[dep("zip")] * name.startswith("a")) for name in NAMES]
    warehouse.load(*records)
    for crate, count in [("log", 1), ("zip", len(NAMES))]:
        records.append(release(crate, "1.1.0"))
        assert warehouse.load(*records).summary.work["crates"] == count
    assert warehouse.tables() == Warehouse(tmp_path / "fresh").load(*records).tables()


def test_a_crate_with_a_nul_in_its_name_is_not_taken_for_another(warehouse, tmp_path):
    warehouse.build(write_files(tmp_path / "index", {"all": lines(release("a"), release("a\0b"))}))
    assert warehouse.rows("SELECT root, crate FROM lockfiles ORDER BY root") == [("a", "a"), ("a\0b", "a\0b")]


def test_a_refresh_shares_the_parts_that_did_not_change(warehouse, monkeypatch):
    monkeypatch.setattr(planning, "PARTITION_SIZE", 400)
    records = list(map(release, NAMES))
    warehouse.load(*records).load(*records[:-1], release("zip", yanked=True))
    shared = [part.stat().st_nlink > 1 for part in parts(warehouse.data / "parquet/current", "versions")]
    assert shared == [True, True, True, False]


def test_a_file_that_was_only_touched_is_read_again_once(warehouse, tmp_path):
    def changed_files():
        summary = warehouse.build().summary
        return summary.work["changed files"], summary.published

    index = write_index(tmp_path / "index", [release("log"), release("net")])
    warehouse.build(index)
    os.utime(index / "3/l/log", (1, 1))
    assert [changed_files(), changed_files()] == [(1, False), (0, False)]
    write_index(index, [release("log", yanked=True), release("net")])
    assert [changed_files(), changed_files()] == [(1, True), (0, False)]
    assert warehouse.events() == ["yanked log 1.0.0"]
