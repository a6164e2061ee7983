"""Takes release records apart into releases, dependencies, features and feature values, and says which are valid."""

from typing import NamedTuple

import polars as pl

from cratehouse.parsing import canonical, features, semver, validity
from cratehouse.parsing.parsed import Parsed, parse_strictly


class Releases(NamedTuple):
    """Each frame names its release by `crate` and `version`, and is in the order of the records."""

    versions: pl.DataFrame
    dependencies: pl.DataFrame
    features: pl.DataFrame
    feature_values: pl.DataFrame


def take_apart(records: pl.DataFrame) -> Releases:
    """`records` has one row per release, as the scanner gives it."""
    records = records.with_row_index("release")
    parsed = _parse(records)
    dependencies = parsed.dependencies.rename({"name": "alias"}).with_columns(
        dependency=pl.coalesce("package", "alias")
    )
    aliases = dependencies.select("release", "alias", "optional")
    declared = features.merge_tables(parsed.features)
    declared_values = features.values_of(declared)
    implicit = features.implicit_features(aliases, declared, declared_values)
    all_features = pl.concat([declared.with_columns(implicit=False), implicit.with_columns(implicit=True)])
    all_features = all_features.sort("release", "feature")
    values = pl.concat([declared_values, features.values_of(implicit)]).sort("release", "feature", maintain_order=True)

    releases = (
        records.select("crate", "version", "source")
        .hstack(parsed.releases)
        .join(semver.parse_versions(records["version"]), on="version", how="left", maintain_order="left")
    )
    invalid = pl.concat(
        [
            validity.of_releases(releases),
            validity.of_dependencies(dependencies),
            validity.of_features(aliases, all_features, values),
        ]
    ).unique("release", keep="first", maintain_order=True)

    def named(rows: pl.DataFrame) -> pl.DataFrame:
        return rows.hstack(records.select("crate", "version")[rows["release"]])

    versions = releases.join(invalid, on="release", how="left", maintain_order="left")
    return Releases(versions, named(dependencies), named(all_features), named(values))


def _parse(records: pl.DataFrame) -> Parsed:
    parsed = canonical.parse(records.filter("canonical").select("release", "record"))
    others = records.filter(~pl.col("canonical"))
    return parsed if others.is_empty() else parsed.merged(parse_strictly(others))
