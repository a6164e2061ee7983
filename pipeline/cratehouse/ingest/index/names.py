"""Gives crates of the same name in different registries different names in the warehouse.

Of the registries that have a crate of some name, the one that comes first among the build's sources keeps the plain
name. The crate of any other registry is spelled `REGISTRY/NAME`. A dependency is spelled that way too if the registry
that it is looked up in lacks the crate and another registry has one of that name, so that the two are not confused.
"""

from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path

import polars as pl

from cratehouse.common.registries import registry_at
from cratehouse.warehouse.manifest import SourceState


@dataclass(frozen=True)
class Names:
    """Gives each crate its name in the warehouse, which is `REGISTRY/NAME` if another registry has the plain name.

    It holds only paths and texts, so that it can be sent to another process.
    """

    sources: list[SourceState]
    # The Parquet file of each `name` and the `owner` registry that keeps it. None if crates.io is the only one.
    owners: Path | None = None

    def registry_of_dependency(self, urls: pl.Series, own: pl.Expr) -> pl.Expr:
        """An expression for the registry that a dependency is looked up in, or NULL if the build does not read it.

        `urls` are the values of the dependencies' column `registry`. Where that is NULL, the result is `own`, the
        registry of the release that declares the dependency.
        """
        held = {registry_at(state.url): state.registry for state in self.sources if state.url}
        held |= {state.registry: state.registry for state in self.sources}
        by_url = {url: held.get(registry_at(url)) for url in urls.drop_nulls().unique()}
        if not by_url:
            return own
        named = pl.col("registry").replace_strict(by_url, default=None, return_dtype=pl.String)
        return pl.when(pl.col("registry").is_null()).then(own).otherwise(named)

    def spelled(self, rows: pl.DataFrame, column: str, registry: pl.Expr) -> pl.DataFrame:
        """Puts `REGISTRY/` before each crate name in `column` whose plain form belongs to another registry's crate.

        `registry` gives each row's registry, which is also the prefix.
        """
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
        """Puts `REGISTRY/` before each `crate` whose plain name belongs to another registry's crate.

        A row's registry is that of its `source`, which is a position in the build's list of sources.
        """
        return self.spelled(records, "crate", registry_of_source(self.sources))


@lru_cache(maxsize=8)
def _kept_by_others(owners: Path, registry: str) -> pl.Series:
    """Returns the crate names that, written without a `REGISTRY/` prefix, mean a crate of another registry.

    `owners` is a Parquet file of each name and its registry. Caching by path is safe, as each build has a new folder.
    """
    return pl.scan_parquet(owners, glob=False).filter(pl.col("owner") != registry).collect()["name"]


def registry_of_source(sources: list[SourceState]) -> pl.Expr:
    registries = {number: state.registry for number, state in enumerate(sources)}
    return pl.col("source").replace_strict(registries, return_dtype=pl.String)


def plain(column: str, registry: pl.Expr) -> pl.Expr:
    """An expression for a crate's name without its `REGISTRY/`."""
    return pl.col(column).str.strip_prefix(registry + "/")
