"""Checks the key and the references of one part of one of our tables, if possible while it is still in memory."""

from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq

from cratehouse.common.dictionaries import ranks
from cratehouse.common.errors import CratehouseError
from cratehouse.common.files import writing
from cratehouse.models.header import Reference, column_names
from cratehouse.warehouse.layout import new_part, part_path
from cratehouse.warehouse.schema import TABLES
from cratehouse.warehouse.schema.table import Rows


class Rules(NamedTuple):
    table: str
    key: Sequence[str]
    # The references that stay within a part, which keeps memory bounded, and the others.
    local: list[Reference]
    others: list[Reference]

    @classmethod
    def of(cls, table: str, key: Sequence[str], references: Sequence[str], cut_by: Mapping[str, str]) -> "Rules":
        """`cut_by` has the first column of each partitioned table."""
        local, others = list[Reference](), list[Reference]()
        for each in map(Reference.of, references):
            firsts = [column_names(each.columns)[0], column_names(each.targets)[0]]
            (local if firsts == [cut_by.get(table), cut_by.get(each.table)] else others).append(each)
        return cls(table, key, local, others)

    def is_checked(self, work: Path, part: int) -> bool:
        return self._mark(work, part).exists()

    def referring_values(self, work: Path, number: int, part: int) -> Path:
        """The distinct values that a checked part has for one of the `others`."""
        return part_path(work / "checked", f"{self.table}-{number}", part)

    def check(self, read: Callable[[str, Sequence[str]], pa.Table], work: Path, part: int) -> None:
        """`read` gives some columns of this part of a table."""
        if self.key and (row := _bad_key(read(self.table, self.key))):
            raise failed_check(self.table, f"its key ({', '.join(self.key)}) is repeated or NULL", row)
        for each in self.local:
            columns, targets = column_names(each.columns), column_names(each.targets)
            used, known = _distinct(read(self.table, columns)), _plain(read(each.table, targets))
            if len(missing := used.join(known, left_on=columns, right_on=targets, how="anti")):
                raise failed_check(self.table, f"the reference {each.text} is broken", missing.row(0))
        for number, each in enumerate(self.others):
            with writing(new_part(work / "checked", f"{self.table}-{number}", part)) as path:
                pq.write_table(
                    _distinct(read(self.table, column_names(each.columns))).to_arrow(), path, compression="none"
                )
        with writing(self._mark(work, part)) as mark:
            mark.parent.mkdir(exist_ok=True)
            mark.touch()

    def _mark(self, work: Path, part: int) -> Path:
        return work / "checked" / f"{self.table}.{part}"


def write_checked(tables: Mapping[str, Rows], snapshot: Path, work: Path, part: int) -> None:
    """Writes this part of each of some partitioned tables, which are given by name."""
    cut_by = {table.name: next(iter(table.columns)) for table in TABLES.values() if table.partitioned}

    def read(table: str, columns: Sequence[str]) -> pa.Table:
        rows = tables[table].select(list(columns))
        return rows.to_arrow() if isinstance(rows, pl.DataFrame) else rows

    for name, rows in tables.items():
        Rules.of(name, TABLES[name].key, TABLES[name].references, cut_by).check(read, work, part)
        TABLES[name].write(rows, snapshot, part)


def failed_check(table: str, problem: str, example: tuple[Any, ...]) -> CratehouseError:
    return CratehouseError(f"`{table}` failed a check: {problem}, at {example}. Nothing was published.")


def _bad_key(rows: pa.Table) -> tuple[Any, ...] | None:
    """Parts are sorted by key, so each row being greater than the one before it is a cheap proof of uniqueness."""
    columns = [ranks(each) if pa.types.is_dictionary(each.type) else each for each in rows.columns]
    keys, has_null = pl.DataFrame(pa.table(columns, rows.column_names)), pl.any_horizontal(pl.all().is_null())
    greater = pl.lit(False)
    for column in map(pl.col, reversed(keys.columns)):
        greater = (column > column.shift()) | ((column == column.shift()) & greater)
    if keys.filter(~greater.fill_null(True) | has_null).is_empty():
        return None
    bad = (keys.is_duplicated() | keys.select(has_null).to_series()).arg_true()
    return _plain(rows.slice(bad[0], 1)).row(0) if len(bad) else None


def _distinct(rows: pa.Table) -> pl.DataFrame:
    return _plain(rows.unify_dictionaries().group_by(rows.column_names, use_threads=False).aggregate([])).drop_nulls()


def _plain(rows: pa.Table) -> pl.DataFrame:
    columns = [each.cast(pa.string()) if pa.types.is_dictionary(each.type) else each for each in rows.columns]
    return pl.DataFrame(pa.table(columns, rows.column_names))
