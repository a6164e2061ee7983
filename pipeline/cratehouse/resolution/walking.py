"""Walks one batch of roots over a graph on disk. It needs only paths, so it can run in another process."""

from dataclasses import dataclass
from pathlib import Path

import polars as pl

from cratehouse import shipped
from cratehouse.engine import open_database, read_files
from cratehouse.layout import part_path
from cratehouse.modelling.files import in_dependency_order, read_models
from cratehouse.resolution.tables import LOCKFILES, NOTES, RESOLUTIONS
from cratehouse.schema import Table


@dataclass(frozen=True)
class Part:
    number: int
    first: str
    beyond: str | None
    # The crates to resolve again or to drop. The others keep their rows from `previous_part`.
    roots: list[str]
    previous_part: int | None


@dataclass(frozen=True)
class Batch:
    parts: list[Part]
    graph: Path
    snapshot: Path
    previous: Path | None
    memory: int


def walk_batch(batch: Batch) -> int:
    roots = pl.DataFrame({"crate": [root for part in batch.parts for root in part.roots]}, {"crate": pl.String})
    spill = batch.graph / f"spill-{batch.parts[0].number}"
    with open_database(threads=1, memory_limit=f"{batch.memory * 2 // 3}B", temp_directory=str(spill)) as db:
        db.execute("CREATE SCHEMA internal")
        for model in in_dependency_order(read_models(shipped.SQL / "resolution" / "walk")):
            db.execute(model.statement)
        for name in ("roots", "packages", "steps", "fallbacks"):
            db.execute(f"CREATE VIEW graph_{name} AS FROM {read_files([batch.graph / name])}")
        db.register("wanted", roots.to_arrow())
        db.execute("CREATE TABLE batch_roots AS FROM graph_roots SEMI JOIN wanted USING (crate)")
        locks = db.sql("FROM internal.lock('batch_roots', 'graph_packages', 'graph_steps', 'graph_fallbacks')")
        _write(batch, pl.DataFrame(locks.to_arrow_table()))
    return len(roots)


def _write(batch: Batch, locks: pl.DataFrame) -> None:
    # Packages are numbered from 1, so a name is found by position. `order` is the package's place in key order.
    names = pl.read_parquet(batch.graph / "packages", columns=["package", "crate", "version"], glob=False)
    names = names.sort("crate", "version").with_row_index("order").sort("package").drop("package")
    heads = locks.filter(pl.col("depth") == 0).sort("root")
    members = locks.select("root", "package", "depth", "parent", order=names["order"].gather(locks["package"] - 1))
    members = members.sort(pl.col("root").cast(pl.Int64) * 2**32 + pl.col("order"))
    sizes = members["root"].rle().struct.field("len")
    heads = heads.hstack(names[heads["root"] - 1]).with_columns(package_count=sizes)
    for part in batch.parts:
        own = heads.filter(_in_range(part, "crate"))
        rows = members.filter(pl.col("root").is_between(own["root"].min() or 0, own["root"].max() or 0))
        lockfiles = pl.DataFrame(
            {
                **names[rows["root"] - 1].select(root="crate", root_version="version").to_dict(),
                **names[rows["package"] - 1].to_dict(),
                "depth": rows["depth"],
                **names.select(pl.all().gather(rows["parent"] - 1))
                .select(parent="crate", parent_version="version")
                .to_dict(),
            }
        )
        for table, fresh in ((LOCKFILES, lockfiles), (RESOLUTIONS, own), (NOTES, own)):
            table.write(_with_kept_rows(batch, part, table, table.conform(fresh)), batch.snapshot, part.number)


def _with_kept_rows(batch: Batch, part: Part, table: Table, fresh: pl.DataFrame) -> pl.DataFrame:
    if batch.previous is None or part.previous_part is None:
        return fresh
    root = table.key[0]
    old = pl.read_parquet(part_path(batch.previous, table.name, part.previous_part), glob=False)
    return old.filter(_in_range(part, root), ~pl.col(root).is_in(part.roots)).merge_sorted(fresh, root)


def _in_range(part: Part, column: str) -> pl.Expr:
    from_first = pl.col(column) >= part.first
    return from_first if part.beyond is None else from_first & (pl.col(column) < part.beyond)
