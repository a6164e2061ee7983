"""Takes release records apart into releases, dependencies, features and feature values, and says which are valid."""

from typing import NamedTuple

import numpy as np
import polars as pl
import pyarrow as pa

from cratehouse.common.dictionaries import Array, dictionary_of, owners_of, repeated, spans
from cratehouse.parsing import canonical, features, semver, validity
from cratehouse.parsing.parsed import Parsed, parse_strictly


class Shared(NamedTuple):
    """The rows of a table, such as `dependencies`, with each row that many releases have in common stored once."""

    distinct: pl.DataFrame
    # For each row of the table in turn: the number of its release, and its place in `distinct`.
    releases: Array
    places: Array


class Releases(NamedTuple):
    """The versions, dependencies, features and feature values of some index records, in the records' order.

    A release's number is its row in `versions`.
    """

    versions: pl.DataFrame
    dependencies: Shared
    features: Shared
    feature_values: Shared

    def table(self, rows: Shared) -> pa.Table:
        """Writes shared rows out in full, each with the `crate` and the `version` of its release."""
        return pa.table(
            repeated(self.versions.select("crate", "version"), rows.releases) | repeated(rows.distinct, rows.places)
        )


def take_apart(records: pl.DataFrame, pieces: pl.DataFrame | None = None) -> Releases:
    """Takes index records, one for each release, apart into the rows of the index's tables.

    The scanner cuts each line at its braces, and `pieces` holds the distinct fragments of text that it got. Without
    `pieces`, the lines are cut again.
    """
    records = records.with_row_index("release")
    parsed = _parse(records, pieces)
    dependencies, declarations = _by_source(parsed, records["source"])
    declarations = declarations.rename({"name": "alias"}).with_columns(dependency=pl.coalesce("package", "alias"))

    # The features are worked out for the first of the releases that are alike, and the others share its rows.
    alike = _first_alike(parsed.releases, dependencies, declarations)
    is_first = pl.Series(alike == np.arange(len(alike)))
    aliases = dependencies.filter(is_first.gather(dependencies["release"]))
    aliases = aliases.select("release").hstack(declarations.select("alias", "optional")[aliases["declaration"]])
    firsts = parsed.releases.filter(is_first).select("release", "feature_tables")
    declared = firsts.join(parsed.features, on="feature_tables", maintain_order="left_right").drop("feature_tables")
    all_features, values = _completed(features.merge_tables(declared), aliases)
    of_features = validity.of_features(aliases, all_features, values).unique("release", keep="first")

    releases = (
        records.select("crate", "version", "source")
        .hstack(parsed.releases)
        .join(semver.parse_versions(records["version"]), on="version", how="left", maintain_order="left")
    )
    invalid = pl.concat(
        [
            validity.of_releases(releases),
            validity.of_dependencies(dependencies, declarations),
            releases.select("release", first=alike)
            .join(of_features, left_on="first", right_on="release")
            .drop("first"),
        ]
    ).unique("release", keep="first", maintain_order=True)
    return Releases(
        releases.join(invalid, on="release", how="left", maintain_order="left"),
        Shared(declarations, dependencies["release"].to_numpy(), dependencies["declaration"].to_numpy()),
        _shared(all_features, alike),
        _shared(values, alike),
    )


def _parse(records: pl.DataFrame, pieces: pl.DataFrame | None) -> Parsed:
    proved, others = records.filter("canonical"), records.filter(~pl.col("canonical"))
    if pieces is None:
        lines, pieces = canonical.prove_lines(proved["record"])
        proved = proved.with_columns(lines["pieces"])
    parsed = canonical.parse(proved, pieces)
    return parsed if others.is_empty() else parsed.merged(parse_strictly(others))


def _by_source(parsed: Parsed, sources: pl.Series) -> tuple[pl.DataFrame, pl.DataFrame]:
    """Returns the releases' dependencies, and the distinct declarations that they refer to by number.

    Equal declarations are shared only among releases from the same input source, because the same name means another
    crate in another registry.
    """
    dependencies, count = parsed.dependencies, max(1, len(parsed.declarations))
    pairs, places = dictionary_of(
        sources.cast(pl.Int64).gather(dependencies["release"]) * count + dependencies["declaration"]
    )
    declarations = parsed.declarations[pairs % count].with_columns(source=(pairs // count).cast(pl.Int32))
    return dependencies.with_columns(declaration=places), declarations


def _first_alike(releases: pl.DataFrame, dependencies: pl.DataFrame, declarations: pl.DataFrame) -> Array:
    """Returns, for each release, the number of the first release that is sure to have the same features.

    That is so if their feature tables are equal, and their dependencies have the same names and `optional` flags.
    """
    aliases = 2 * dictionary_of(declarations["alias"])[1] + declarations["optional"].cast(pl.Int32)
    counts = np.bincount(dependencies["release"].to_numpy(), minlength=len(releases))
    ends = np.cumsum(counts)
    numbers = np.insert(aliases.gather(dependencies["declaration"]).to_numpy(), ends, releases["feature_tables"])
    # Each release's numbers are compared as one string of bytes.
    offsets = numbers.itemsize * np.append(0, np.cumsum(counts + 1))
    keys = pa.Array.from_buffers(pa.large_binary(), len(releases), [None, *map(pa.py_buffer, (offsets, numbers))])
    groups: Array = keys.dictionary_encode().indices.to_numpy()
    return np.unique(groups, return_index=True)[1].astype(np.uint32)[groups]


def _completed(declared: pl.DataFrame, aliases: pl.DataFrame) -> tuple[pl.DataFrame, pl.DataFrame]:
    """Returns the declared and the implicit features together, and a row for each value that they enable."""
    declared_values = features.values_of(declared)
    implicit = features.implicit_features(aliases, declared, declared_values)
    all_features = pl.concat([declared.with_columns(implicit=False), implicit.with_columns(implicit=True)])
    values = pl.concat([declared_values, features.values_of(implicit)])
    return all_features.sort("release", "feature"), values.sort("release", "feature", maintain_order=True)


def _shared(rows: pl.DataFrame, alike: Array) -> Shared:
    """Gives each release the `rows` of an equivalent release, without copying them.

    `alike[n]` is the number of the release whose rows release `n` gets.
    """
    counts = np.bincount(rows["release"].to_numpy(), minlength=len(alike))
    starts = np.cumsum(counts) - counts
    return Shared(rows.drop("release"), owners_of(counts[alike]), spans(starts[alike], counts[alike]))
