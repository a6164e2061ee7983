"""From one record per release to the rows of `versions`, `dependencies`, `features` and `feature_values`."""

from collections.abc import Sequence

import polars as pl

from cratehouse import index_layout, schema
from cratehouse.normalize import canonical, features, semver, validity
from cratehouse.normalize.likeness import Likeness
from cratehouse.normalize.parsed import Parsed, parse_strictly

_NO_DATES = pl.DataFrame(schema=schema.RELEASE | {"dumped_at": schema.TIME})


def tabulate(
    records: pl.DataFrame, downloads: Sequence[str | None] = (None,), dates: pl.DataFrame = _NO_DATES
) -> list[tuple[schema.Table, pl.DataFrame]]:
    """`records` is in key order, and so is each result.

    `downloads` holds each source's `dl`, and `dates` the dump's `dumped_at` of each release.
    """
    records = records.with_row_index("release")
    parsed = _parse(records)
    dependencies = parsed.dependencies.rename({"name": "alias"}).with_columns(
        dependency=pl.coalesce("package", "alias")
    )

    # A release often has the features and aliases of the one before them.
    aliases = dependencies.select("release", "alias", "optional")
    likeness = Likeness(len(records), aliases, parsed.features)
    aliases = likeness.originals(aliases)
    declared = features.merge_tables(likeness.originals(parsed.features))
    declared_values = features.values_of(declared)
    implicit = features.implicit_features(aliases, declared, declared_values)
    all_features = pl.concat([declared.with_columns(implicit=False), implicit.with_columns(implicit=True)])
    all_features = all_features.sort("release", "feature")
    values = pl.concat([declared_values, features.values_of(implicit)]).sort("release", "feature", maintain_order=True)

    releases = (
        records.select("crate", "version", "source")
        .hstack(parsed.releases)
        .join(semver.parse_versions(records["version"]), on="version", how="left", maintain_order="left")
        .join(dates, on=["crate", "version"], how="left", maintain_order="left")
    )
    invalid = pl.concat(
        [
            validity.of_releases(releases),
            validity.of_dependencies(dependencies),
            likeness.spread(validity.of_features(aliases, all_features, values)),
        ]
    ).unique("release", keep="first", maintain_order=True)
    versions = releases.join(invalid, on="release", how="left", maintain_order="left").with_columns(
        published_at=pl.col("pubtime")
        .str.to_datetime("%Y-%m-%dT%H:%M:%SZ", time_unit="us")
        .fill_null(pl.col("dumped_at")),
        index_path=index_layout.index_path(pl.col("crate")),
        crate_file=index_layout.crate_file(pl.col("crate"), pl.col("version")),
        crate_url=pl.coalesce(
            pl.when(pl.col("source") == source).then(index_layout.crate_url(dl)) for source, dl in enumerate(downloads)
        ),
    )

    def named(rows: pl.DataFrame) -> pl.DataFrame:
        return rows.hstack(records.select("crate", "version")[rows["release"]])

    return [
        (schema.VERSIONS, versions),
        (schema.DEPENDENCIES, named(dependencies)),
        (schema.FEATURES, named(likeness.spread(all_features))),
        (schema.FEATURE_VALUES, named(likeness.spread(values))),
    ]


def _parse(records: pl.DataFrame) -> Parsed:
    parsed = canonical.parse(records.filter("canonical").select("release", "record"))
    others = records.filter(~pl.col("canonical"))
    return parsed if others.is_empty() else parsed.merged(parse_strictly(others))
