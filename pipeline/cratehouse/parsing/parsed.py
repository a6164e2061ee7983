"""Records taken apart into columns: the shape that the fast path and the strict path both give."""

from typing import Any, NamedTuple

import polars as pl

from cratehouse.common.columns import FLAG, TEXT, TEXTS, Columns
from cratehouse.parsing.record import meaning_of, parse
from cratehouse.parsing.skipped_lines import why_cargo_skips

_RELEASES: Columns = {
    "release": pl.UInt32,
    "checksum": TEXT,
    "yanked": FLAG,
    "links": TEXT,
    "rust_version": TEXT,
    "pubtime": TEXT,
    "schema_version": pl.UInt32,
    "extra": TEXT,
    "skip_reason": TEXT,
}
_DEPENDENCIES: Columns = {
    "release": pl.UInt32,
    "position": pl.Int32,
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
_FEATURES: Columns = {"release": pl.UInt32, "from_features2": FLAG, "feature": TEXT, "enables": TEXTS}


class Parsed(NamedTuple):
    """Each frame is in the order of `release`, the record's row number, and then as declared."""

    releases: pl.DataFrame
    dependencies: pl.DataFrame
    features: pl.DataFrame

    def merged(self, other: "Parsed") -> "Parsed":
        return Parsed(*(pl.concat(pair).sort("release", maintain_order=True) for pair in zip(self, other, strict=True)))


def parse_strictly(lines: pl.DataFrame) -> Parsed:
    """Takes apart checked lines of any spelling, one by one."""
    releases, dependencies, features = [], [], []
    for release, line in lines.select("release", "record").iter_rows():
        value = parse(line)
        record: dict[str, Any] = meaning_of(value) | {"skip_reason": why_cargo_skips(value)}
        releases.append(record | {"release": release, "checksum": record["cksum"], "schema_version": record["v"]})
        dependencies += [dep | {"release": release, "position": at} for at, dep in enumerate(record["deps"], 1)]
        for table in ("features", "features2"):
            features += [(release, table == "features2", *feature) for feature in record[table].items()]
    return Parsed(
        pl.DataFrame([[row[name] for name in _RELEASES] for row in releases], _RELEASES, orient="row"),
        pl.DataFrame([[row[name] for name in _DEPENDENCIES] for row in dependencies], _DEPENDENCIES, orient="row"),
        pl.DataFrame(features, _FEATURES, orient="row"),
    )
