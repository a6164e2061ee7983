"""Turns one record per release into the rows of `versions`, `dependencies`, `features` and `feature_values`."""

import numpy as np
import polars as pl

from cratehouse.common import index_layout
from cratehouse.common.dictionaries import spans
from cratehouse.ingest.index.names import Names, plain, registry_of_source
from cratehouse.parsing.releases import Releases
from cratehouse.warehouse.schema.index import DEPENDENCIES, FEATURE_VALUES, FEATURES, VERSIONS
from cratehouse.warehouse.schema.table import Rows, Table


def with_registries(releases: Releases, names: Names) -> Releases:
    """Adds the registry of each release and of each dependency.

    A dependency gets the prefix `REGISTRY/` where its plain name belongs to a crate of another registry.
    """
    own_registry, declarations = registry_of_source(names.sources), releases.dependencies.distinct
    declarations = declarations.with_columns(
        dependency_registry=names.registry_of_dependency(declarations["registry"], own_registry)
    )
    declarations = names.spelled(declarations, "dependency", pl.col("dependency_registry")).drop("source", "package")
    return releases._replace(
        versions=releases.versions.with_columns(registry=own_registry),
        dependencies=releases.dependencies._replace(distinct=declarations),
    )


def tabulate(releases: Releases, names: Names) -> dict[str, Rows]:
    """Makes the rows of `versions`, `dependencies`, `features` and `feature_values`, keyed by the table's name.

    `releases` must be sorted by crate and version, and the rows are then sorted by each table's key.
    """
    versions = releases.versions
    addresses = versions.with_columns(plain("crate", pl.col("registry"))).select(
        index_path=index_layout.index_path(pl.col("crate")),
        crate_file=index_layout.crate_file(pl.col("crate"), pl.col("version")),
        crate_url=pl.coalesce(
            pl.when(pl.col("source") == number).then(index_layout.crate_url(source.download))
            for number, source in enumerate(names.sources)
        ),
    )
    published_at = pl.col("pubtime").str.to_datetime("%Y-%m-%dT%H:%M:%SZ", time_unit="us")
    counts = np.bincount(releases.dependencies.releases, minlength=len(versions))
    positions = spans(np.ones_like(counts), counts).astype(np.int32)
    shared: list[tuple[Table, Rows]] = [
        (DEPENDENCIES, releases.table(releases.dependencies).append_column("position", [positions])),
        (FEATURES, releases.table(releases.features)),
        (FEATURE_VALUES, releases.table(releases.feature_values)),
    ]
    return {VERSIONS.name: VERSIONS.conform(versions.hstack(addresses).with_columns(published_at=published_at))} | {
        table.name: rows.select(list(table.columns)) for table, rows in shared
    }
