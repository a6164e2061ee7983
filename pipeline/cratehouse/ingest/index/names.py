"""Keeps the crates of several registries apart.

Where a name stands in several registries, the one that was named first keeps it. Another's crate is spelled
`REGISTRY/NAME`. So is a dependency on a crate that its own registry lacks and another one has.
"""

from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path

import polars as pl

from cratehouse.common.registries import registry_at
from cratehouse.warehouse.manifest import SourceState


@dataclass(frozen=True)
class Names:
    """Gives each crate its name in the warehouse. It holds only paths and texts, so another process can use it."""

    sources: list[SourceState]
    # The Parquet file of each `name` and the `owner` registry that keeps it. None if crates.io is the only one.
    owners: Path | None = None

    def registry_of_dependency(self, urls: pl.Series, own: pl.Expr) -> pl.Expr:
        """An expression for the registry that a dependency is looked up in, which is NULL if the build lacks that.

        `urls` are the values of the column `registry`, and `own` is the registry of the release that declares it.
        """
        held = {registry_at(state.url): state.registry for state in self.sources if state.url}
        held |= {state.registry: state.registry for state in self.sources}
        by_url = {url: held.get(registry_at(url)) for url in urls.drop_nulls().unique()}
        if not by_url:
            return own
        named = pl.col("registry").replace_strict(by_url, default=None, return_dtype=pl.String)
        return pl.when(pl.col("registry").is_null()).then(own).otherwise(named)

    def spelled(self, rows: pl.DataFrame, column: str, registry: pl.Expr) -> pl.DataFrame:
        """Puts `REGISTRY/` before each name in `column` that a registry other than `registry` keeps for itself."""
        if not self.owners:
            return rows
        registries = rows.select(registry.alias("registry").unique().drop_nulls())["registry"]
        name = pl.col(column)
        tests = [(registry == own) & name.is_in(_kept_by_others(self.owners, own).implode()) for own in registries]
        is_taken = rows.select(pl.any_horizontal(False, *tests)).to_series()
        if not is_taken.any():
            return rows
        return rows.with_columns(pl.when(is_taken).then(registry + "/" + name).otherwise(name).alias(column))

    def of_records(self, records: pl.DataFrame) -> pl.DataFrame:
        """Gives each `crate` its name in the warehouse, in rows that have the number of their `source`."""
        return self.spelled(records, "crate", registry_of_source(self.sources))


@lru_cache(maxsize=8)
def _kept_by_others(owners: Path, registry: str) -> pl.Series:
    """The names that belong to other registries. They can be cached by path, as each build has a folder of its own."""
    return pl.scan_parquet(owners, glob=False).filter(pl.col("owner") != registry).collect()["name"]


def registry_of_source(sources: list[SourceState]) -> pl.Expr:
    registries = {number: state.registry for number, state in enumerate(sources)}
    return pl.col("source").replace_strict(registries, return_dtype=pl.String)


def plain(column: str, registry: pl.Expr) -> pl.Expr:
    """An expression for a crate's name without its `REGISTRY/`."""
    return pl.col(column).str.strip_prefix(registry + "/")
