"""From one record per release to the rows of `versions`, `dependencies`, `features` and `feature_values`."""

import polars as pl

from cratehouse.common import index_layout
from cratehouse.ingest.index.names import Names, plain, registry_of_source
from cratehouse.parsing.releases import take_apart
from cratehouse.warehouse.schema.index import DEPENDENCIES, FEATURE_VALUES, FEATURES, VERSIONS
from cratehouse.warehouse.schema.table import Table


def tabulate(records: pl.DataFrame, names: Names) -> list[tuple[Table, pl.DataFrame]]:
    """`records` is in key order, and so is each result."""
    releases = take_apart(records)
    versions = releases.versions.with_columns(registry=registry_of_source(names.sources))
    addresses = versions.with_columns(plain("crate", pl.col("registry"))).select(
        index_path=index_layout.index_path(pl.col("crate")),
        crate_file=index_layout.crate_file(pl.col("crate"), pl.col("version")),
        crate_url=pl.coalesce(
            pl.when(pl.col("source") == number).then(index_layout.crate_url(source.download))
            for number, source in enumerate(names.sources)
        ),
    )
    published_at = pl.col("pubtime").str.to_datetime("%Y-%m-%dT%H:%M:%SZ", time_unit="us")

    own_registry = pl.lit(versions["registry"].gather(releases.dependencies["release"]))
    dependencies = releases.dependencies.with_columns(
        dependency_registry=names.registry_of_dependency(releases.dependencies["registry"], own_registry)
    )
    return [
        (VERSIONS, versions.hstack(addresses).with_columns(published_at=published_at)),
        (DEPENDENCIES, names.spelled(dependencies, "dependency", pl.col("dependency_registry"))),
        (FEATURES, releases.features),
        (FEATURE_VALUES, releases.feature_values),
    ]
