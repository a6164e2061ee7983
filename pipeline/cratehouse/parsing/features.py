"""Builds each release's feature table as Cargo does, with `features2` and the implicit features of dependencies."""

import polars as pl

from cratehouse.common.dictionaries import dictionary_of

_KEY = ["release", "feature"]


def is_among(column: str, others: pl.DataFrame, other_column: str) -> pl.Expr:
    """Whether the name in `column` also stands in `other_column` of `others`, for the same release.

    A 64-bit hash is much quicker to look up than the pair of release and name.
    """
    known = others.select((pl.col(other_column).hash() + pl.col("release")).implode()).to_series()
    return (pl.col(column).hash() + pl.col("release")).is_in(known)


def merge_tables(declared: pl.DataFrame) -> pl.DataFrame:
    """Merges each release's `features` and `features2` into one row for each feature.

    Within one table the last entry of a name counts. `features2` then adds its values to those of `features`.
    """
    declared = declared.sort(_KEY, maintain_order=True)
    if not declared.select(pl.all_horizontal(pl.col(_KEY) == pl.col(_KEY).shift()).any()).item():
        return declared
    return (
        declared.unique([*_KEY, "from_features2"], keep="last", maintain_order=True)
        .group_by(_KEY, maintain_order=True)
        .agg(pl.col("from_features2").any(), pl.col("enables").explode(empty_as_null=False))
        .select(declared.columns)
    )


def values_of(features: pl.DataFrame) -> pl.DataFrame:
    """Returns a row for each value that a feature enables, taken apart into its kind, dependency and feature."""
    value, head = pl.col("value"), pl.col("head")
    has_slash = pl.col("slash").is_not_null()
    is_dependency = ~has_slash & value.str.starts_with("dep:")
    values = features.select(
        *_KEY, position=pl.int_ranges(1, pl.col("enables").list.len() + 1, dtype=pl.Int32), value="enables"
    ).explode("value", "position")
    distinct, places = dictionary_of(values["value"])
    meanings = (
        distinct.to_frame("value")
        .with_columns(slash=value.str.extract("(?s)/(.*)"), head=value.str.extract("^([^/]*)/"))
        .select(
            kind=pl.when(has_slash)
            .then(pl.lit("dependency_feature"))
            .when(is_dependency)
            .then(pl.lit("dependency"))
            .otherwise(pl.lit("feature")),
            alias=pl.when(is_dependency).then(value.str.strip_prefix("dep:")).otherwise(head.str.strip_suffix("?")),
            enabled_feature=pl.when(~is_dependency).then(pl.coalesce("slash", "value")),
            weak=head.str.ends_with("?").fill_null(False),
        )
    )
    return values.hstack(meanings[places])


def implicit_features(dependencies: pl.DataFrame, declared: pl.DataFrame, values: pl.DataFrame) -> pl.DataFrame:
    """Returns the features that Cargo makes for optional dependencies.

    It makes none if a feature has the dependency's name, or if some feature names the dependency with `dep:`.
    """
    named_explicitly = values.filter(pl.col("kind") == "dependency")
    return (
        dependencies.filter("optional")
        .select("release", feature="alias")
        .filter(~is_among("feature", declared, "feature"), ~is_among("feature", named_explicitly, "alias"))
        .unique()
        .select(
            "release",
            pl.lit(False).alias("from_features2"),
            "feature",
            enables=pl.concat_list("dep:" + pl.col("feature")),
        )
    )
