"""The keys and references of partitioned tables, in the parts that a build writes and in those that it keeps."""

import pytest

from cratehouse import CratehouseError
from cratehouse.ingest.index import partitions, planning
from cratehouse.resolution.stage import all_crates, tables
from support import dep, release

RELEASES = [release("app", "1.0.0", dep("zip"), features={"a": ["b"], "b": []}), release("log"), release("zip")]


def repeated(rows):
    return rows.take([0, 0])


def of_no_release(rows):
    return rows.set_column(rows.column_names.index("version"), "version", [["9.9.9"] * len(rows)])


@pytest.mark.parametrize(
    ("module", "table", "harm", "message"),
    [
        (partitions, "dependencies", repeated, r"`key: .*`, such as: crate = app, version = 1.0.0, position = 1\n"),
        (partitions, "feature_values", of_no_release, r"`references: .*`, such as: crate = app, version = 9.9.9\n"),
        (tables, "lockfiles", repeated, r"`key: .*`, such as: root = app, crate = app, version = 1.0.0\n"),
        (tables, "lockfiles", of_no_release, r"`references: .*`, such as: crate = \w+, version = 9.9.9\n"),
    ],
)
def test_a_bad_part_is_not_published(warehouse, monkeypatch, module, table, harm, message):
    write = module.write_parts
    monkeypatch.setattr(module, "write_parts", lambda rows, *rest: write(rows | {table: harm(rows[table])}, *rest))
    with pytest.raises(CratehouseError, match=f"`{table}` failed a check: .*{message}"):
        warehouse.load(*RELEASES)
    assert not (warehouse.data / "warehouse.duckdb").exists()


def test_a_kept_part_may_not_refer_to_a_release_that_is_gone(warehouse, monkeypatch):
    monkeypatch.setattr(planning, "PARTITION_SIZE", 1)
    warehouse.load(*RELEASES)
    find = all_crates.find_stale_roots
    monkeypatch.setattr(all_crates, "find_stale_roots", lambda *arguments: find(*arguments).filter(crate="zip"))
    with pytest.raises(
        CratehouseError, match=r"`lockfiles` failed a check: .* such as: crate = zip, version = 1.0.0\n"
    ):
        warehouse.load(*RELEASES[:2], release("zip", "1.1.0"))


def test_a_changed_part_of_a_refresh_may_not_refer_to_a_release_that_is_missing(warehouse, monkeypatch):
    monkeypatch.setattr(planning, "PARTITION_SIZE", 1)
    warehouse.load(*RELEASES)
    write = tables.write_parts

    def harmed(rows, *rest):
        write({name: of_no_release(each) if name == "lockfiles" else each for name, each in rows.items()}, *rest)

    monkeypatch.setattr(tables, "write_parts", harmed)
    with pytest.raises(CratehouseError, match=r"`lockfiles` failed a check: .* crate = log, version = 9.9.9\n"):
        warehouse.load(*RELEASES, release("log", "1.1.0"))
