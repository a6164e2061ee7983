"""Index records taken apart into columns, and the slow parser that does so for lines of any spelling.

`canonical.py` gives the same columns much faster for lines in the spelling of crates.io.
"""

from typing import Any, NamedTuple

import polars as pl

from cratehouse.common.columns import FLAG, TEXT, TEXTS, Columns
from cratehouse.parsing.record import meaning_of, parse
from cratehouse.parsing.skipped_lines import why_cargo_skips

_RELEASES: Columns = {
    "release": pl.UInt32,
    "checksum": TEXT,
    "feature_tables": pl.Int32,
    "yanked": FLAG,
    "links": TEXT,
    "rust_version": TEXT,
    "pubtime": TEXT,
    "schema_version": pl.UInt32,
    "extra": TEXT,
    "skip_reason": TEXT,
}
_DEPENDENCIES: Columns = {"release": pl.UInt32, "declaration": pl.Int32}
_DECLARATIONS: Columns = {
    "name": TEXT,
    "req": TEXT,
    "features": TEXTS,
    "optional": FLAG,
    "default_features": FLAG,
    "target": TEXT,
    "kind": TEXT,
    "package": TEXT,
    "registry": TEXT,
    "extra": TEXT,
}
_FEATURES: Columns = {"feature_tables": pl.Int32, "from_features2": FLAG, "feature": TEXT, "enables": TEXTS}


class Parsed(NamedTuple):
    """The releases, dependencies and features of some index records. A `release` is a record's row number.

    Each frame is in the order of its first column, and then in the order of declaration.
    """

    releases: pl.DataFrame
    dependencies: pl.DataFrame
    # A dependency's `declaration` is a row of this. Many may share one.
    declarations: pl.DataFrame
    # The entries of `features` and `features2`. Releases that have the same ones may share their `feature_tables`.
    features: pl.DataFrame

    def merged(self, other: "Parsed") -> "Parsed":
        tables = pl.col("feature_tables") + len(self.releases)
        dependencies = other.dependencies.with_columns(pl.col("declaration") + len(self.declarations))
        return Parsed(
            pl.concat([self.releases, other.releases.with_columns(tables)]).sort("release"),
            pl.concat([self.dependencies, dependencies]).sort("release", maintain_order=True),
            pl.concat([self.declarations, other.declarations]),
            pl.concat([self.features, other.features.with_columns(tables)]),
        )


def parse_strictly(lines: pl.DataFrame) -> Parsed:
    """Takes apart index lines of any spelling with a JSON parser, one by one. They must have passed `record.check`."""
    releases, dependencies, declarations, features = [], [], list[list[Any]](), []
    for number, (release, line) in enumerate(lines.select("release", "record").iter_rows()):
        value = parse(line)
        record: dict[str, Any] = meaning_of(value) | {"skip_reason": why_cargo_skips(value), "release": release}
        record |= {"checksum": record["cksum"], "schema_version": record["v"], "feature_tables": number}
        releases.append([record[name] for name in _RELEASES])
        for dep in record["deps"]:
            dependencies.append((release, len(declarations)))
            declarations.append([dep[name] for name in _DECLARATIONS])
        for table in ("features", "features2"):
            features += [(number, table == "features2", *feature) for feature in record[table].items()]
    return Parsed(
        pl.DataFrame(releases, _RELEASES, orient="row"),
        pl.DataFrame(dependencies, _DEPENDENCIES, orient="row"),
        pl.DataFrame(declarations, _DECLARATIONS, orient="row"),
        pl.DataFrame(features, _FEATURES, orient="row"),
    )
