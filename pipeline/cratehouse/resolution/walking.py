"""Walks one batch of roots over a graph on disk. It needs only paths, so it can run in another process."""

from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import polars as pl
import pyarrow as pa

from cratehouse.resolution.walker import Walker
from cratehouse.warehouse.ranges import Range
from cratehouse.warehouse.schema.resolution import LOCKFILES, NOTES, RESOLUTIONS
from cratehouse.warehouse.schema.table import Rows, Table


@dataclass(frozen=True)
class Part:
    range: Range
    # The crates to resolve again or to drop. The others keep their rows from the previous snapshot.
    roots: pl.Series


@dataclass(frozen=True)
class Batch:
    parts: list[Part]
    graph: Path
    snapshot: Path
    previous: Path | None
    # DuckDB's limit in a process that walks.
    memory: int


def walk_batch(batch: Batch) -> int:
    walker = Walker.of(batch.graph, batch.memory)
    roots = pl.concat(part.roots for part in batch.parts)
    _write(batch, walker.names, walker.lock(roots))
    return len(roots)


def _write(batch: Batch, names: pl.DataFrame, locks: pl.DataFrame) -> None:
    heads = locks.filter(pl.col("depth") == 0).sort("root")
    members = locks.select("root", "package", "depth", "parent", order=names["order"].gather(locks["package"] - 1))
    members = members.sort(pl.col("root").cast(pl.Int64) * 2**32 + pl.col("order"))
    sizes = members["root"].rle().struct.field("len")
    heads = heads.hstack(names[heads["root"] - 1]).with_columns(package_count=sizes)
    start = 0
    for part in batch.parts:
        own = heads.filter(part.range.holds("crate"))
        rows = members.slice(start, int(own["package_count"].sum()))
        start += len(rows)
        columns = [*_named(names, rows["root"]), *_named(names, rows["package"]), rows["depth"].to_arrow()]
        lockfiles = pa.table([*columns, *_named(names, rows["parent"])], list(LOCKFILES.columns))
        for table, fresh in ((LOCKFILES, lockfiles), (RESOLUTIONS, own), (NOTES, own)):
            table.write(_with_kept_rows(batch, part, table, fresh), batch.snapshot, part.range.number)


def _named(names: pl.DataFrame, packages: pl.Series) -> Iterator[pa.DictionaryArray]:
    """The crate and the version of each package. Only the distinct texts are ever hashed or copied."""
    numbers = packages.to_arrow().dictionary_encode()
    for texts in names.select("crate", "version")[pl.Series(numbers.dictionary) - 1]:
        yield texts.to_arrow().dictionary_encode().take(numbers.indices)


def _with_kept_rows(batch: Batch, part: Part, table: Table, fresh: Rows) -> Rows:
    if batch.previous is None or part.range.previous_part is None:
        return fresh
    root = table.key[0]
    kept = part.range.holds(root) & ~pl.col(root).is_in(part.roots.implode())
    return table.merged(table.read(batch.previous, part.range.previous_part).filter(kept), fresh)
