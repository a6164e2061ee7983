"""From one record per release to the rows of `versions`, `dependencies`, `features` and `feature_values`."""

from collections.abc import Sequence

import polars as pl

from cratehouse.common import index_layout
from cratehouse.parsing.releases import take_apart
from cratehouse.warehouse.schema.index import DEPENDENCIES, FEATURE_VALUES, FEATURES, KEY, VERSIONS
from cratehouse.warehouse.schema.table import Table


def tabulate(
    records: pl.DataFrame, downloads: Sequence[str | None], dates: pl.DataFrame
) -> list[tuple[Table, pl.DataFrame]]:
    """`records` is in key order, and so is each result.

    `downloads` holds each source's `dl`, and `dates` the dump's `dumped_at` of each release.
    """
    releases = take_apart(records)
    versions = releases.versions.join(dates, on=KEY, how="left", maintain_order="left").with_columns(
        published_at=pl.col("pubtime")
        .str.to_datetime("%Y-%m-%dT%H:%M:%SZ", time_unit="us")
        .fill_null(pl.col("dumped_at")),
        index_path=index_layout.index_path(pl.col("crate")),
        crate_file=index_layout.crate_file(pl.col("crate"), pl.col("version")),
        crate_url=pl.coalesce(
            pl.when(pl.col("source") == source).then(index_layout.crate_url(dl)) for source, dl in enumerate(downloads)
        ),
    )
    return [
        (VERSIONS, versions),
        (DEPENDENCIES, releases.dependencies),
        (FEATURES, releases.features),
        (FEATURE_VALUES, releases.feature_values),
    ]
