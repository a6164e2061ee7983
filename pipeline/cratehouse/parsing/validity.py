"""Finds the releases that Cargo would refuse, and says why.

Each check returns rows of `release` and `invalid_reason`. Of several reasons for one release, the first counts.
"""

import polars as pl

from cratehouse.parsing import semver
from cratehouse.parsing.features import is_among
from cratehouse.parsing.record import NEWEST_SCHEMA
from cratehouse.parsing.targets import is_valid_target

_FEATURE_NAME = r"^[\p{XID_Start}_0-9][\p{XID_Continue}+.-]*$"


def of_releases(releases: pl.DataFrame) -> pl.DataFrame:
    """Returns the releases that are invalid for a field of their own, such as the version, with the reason."""
    invalid_rust = semver.invalid_rust_versions(releases["rust_version"].drop_nulls())
    return _first(
        releases,
        (pl.col("schema_version") > NEWEST_SCHEMA, "the record's schema version {} is unknown", "schema_version"),
        (pl.col("skip_reason").is_not_null(), "{}", "skip_reason"),
        (pl.col("version_key").is_null(), "the version `{}` is not valid", "version"),
        (pl.col("rust_version").is_in(invalid_rust), "the rust_version `{}` is not valid", "rust_version"),
    )


def of_dependencies(dependencies: pl.DataFrame, declarations: pl.DataFrame) -> pl.DataFrame:
    """Returns the releases that have an invalid dependency, with the reason.

    Each distinct declaration is checked once, however many releases have it.
    """
    invalid_reqs = semver.invalid_reqs(declarations["req"])
    invalid_targets = [target for target in declarations["target"].drop_nulls().unique() if not is_valid_target(target)]
    invalid = _first(
        declarations.with_row_index("release"),
        (pl.col("req").is_in(invalid_reqs), "the requirement `{}` on `{}` is not valid", "req", "alias"),
        (pl.col("target").is_in(invalid_targets), "the target `{}` of `{}` is not valid", "target", "alias"),
        (pl.col("optional") & (pl.col("kind") == "dev"), "the dev-dependency `{}` is optional", "alias"),
    ).select("invalid_reason", declaration=pl.col("release").cast(pl.Int32))
    return dependencies.join(invalid, on="declaration", maintain_order="left").select("release", "invalid_reason")


def of_features(dependencies: pl.DataFrame, features: pl.DataFrame, values: pl.DataFrame) -> pl.DataFrame:
    """Returns the releases that have an invalid feature table, with the reason."""
    optionals = dependencies.filter("optional")
    values = values.with_columns(
        is_feature=is_among("enabled_feature", features, "feature"),
        is_dependency=is_among("alias", dependencies, "alias"),
        is_optional=is_among("alias", optionals, "alias"),
    )
    unused = optionals.filter(~is_among("alias", values, "alias")).sort("release", "alias")
    invalid_names = features["feature"].unique().to_frame().filter(~pl.col("feature").str.contains(_FEATURE_NAME))
    kind, includes = pl.col("kind"), "the feature `{}` includes `{}`, "
    problems = [
        ((kind == "feature") & ~pl.col("is_feature"), "which is neither a feature nor an optional dependency"),
        (pl.col("enabled_feature").str.contains("/", literal=True), "which has more than one slash"),
        ((kind != "feature") & ~pl.col("is_dependency"), "which names no dependency"),
        (((kind == "dependency") | pl.col("weak")) & ~pl.col("is_optional"), "but that dependency is not optional"),
    ]
    found = [
        _first(
            features,
            (
                pl.col("feature").is_in(invalid_names["feature"].implode()),
                "the feature name `{}` is not valid",
                "feature",
            ),
        ),
        _first(values, *((broken, includes + why, "feature", "value") for broken, why in problems)),
        _first(unused, (pl.col("optional"), "the optional dependency `{}` is in no feature", "alias")),
    ]
    return pl.concat(found).sort("release", maintain_order=True)


def _first(rows: pl.DataFrame, *rules: tuple[pl.Expr, str, *tuple[str, ...]]) -> pl.DataFrame:
    """Returns the `release` of each row that breaks a rule, with the message of the first such rule.

    Each rule is a condition that finds broken rows, a message, and the columns that fill the message.
    """
    broken = rows.filter(pl.any_horizontal(rule[0] for rule in rules))
    if broken.is_empty():
        return pl.DataFrame(schema={"release": pl.UInt32, "invalid_reason": pl.String})
    reasons = (pl.when(condition).then(pl.format(message, *columns)) for condition, message, *columns in rules)
    return broken.select("release", invalid_reason=pl.coalesce(reasons))
