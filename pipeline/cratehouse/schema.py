"""The tables that the pipeline writes itself: grain, key, references and column types.

Columns are described once, in `glossary.toml`. Derived tables are declared in their SQL files.
"""

from dataclasses import dataclass, field
from pathlib import Path
from typing import TypeAlias

import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
from polars.datatypes import DataTypeClass

from cratehouse.layout import new_part

Columns = dict[str, pl.DataType | DataTypeClass]
Rows: TypeAlias = pl.DataFrame | pa.Table

TEXT = pl.String
TEXTS = pl.List(pl.String)
FLAG = pl.Boolean
TIME = pl.Datetime("us")
RELEASE: Columns = {"crate": TEXT, "version": TEXT}
ORIGIN: Columns = {"source": pl.Int32, "unit": TEXT, "path": TEXT, "line": pl.Int64}
OF_A_RELEASE = ("(crate, version) -> versions (crate, version)",)


@dataclass(frozen=True)
class Table:
    name: str
    description: str
    columns: Columns
    key: tuple[str, ...] = ()
    references: tuple[str, ...] = ()
    # Descriptions of the columns that mean something narrower here than in the glossary.
    notes: dict[str, str] = field(default_factory=dict)

    def empty(self) -> pl.DataFrame:
        return pl.DataFrame(schema=self.columns)

    def conform(self, rows: pl.DataFrame) -> pl.DataFrame:
        return rows.select(pl.col(name).cast(dtype) for name, dtype in self.columns.items())

    def beside(self, rows: Rows, part: Path, kept: pl.Expr) -> pl.DataFrame:
        """`rows`, and the `kept` rows of an earlier `part`. No value of the key's first column may be in both."""
        old = pl.read_parquet(part, glob=False).filter(kept)
        return old.merge_sorted(self.conform(pl.DataFrame(rows)), self.key[0])

    def write(self, rows: Rows, snapshot: Path, part: int = 0) -> None:
        """`rows` must be in key order. An Arrow table has exactly the columns, and may hold dictionaries."""
        path = new_part(snapshot, self.name, part)
        if isinstance(rows, pl.DataFrame):
            self.conform(rows).write_parquet(path, compression_level=1)
        else:
            # Without Arrow's own schema in the file, a dictionary reads back as plain text.
            options = {"compression": "zstd", "compression_level": 1, "write_statistics": list(self.key[:1])}
            pq.write_table(rows, path, store_schema=False, **options)


VERSIONS = Table(
    "versions",
    "One row per release.",
    {
        **RELEASE,
        "version_key": TEXT,
        "major": pl.UInt64,
        "minor": pl.UInt64,
        "patch": pl.UInt64,
        "prerelease": TEXT,
        "build": TEXT,
        "checksum": TEXT,
        "yanked": FLAG,
        "published_at": TIME,
        "rust_version": TEXT,
        "links": TEXT,
        "schema_version": pl.UInt32,
        "invalid_reason": TEXT,
        "index_path": TEXT,
        "crate_file": TEXT,
        "crate_url": TEXT,
        "extra": TEXT,
    },
    key=("crate", "version"),
)
DEPENDENCIES = Table(
    "dependencies",
    "One row per dependency that a release declares.",
    RELEASE
    | {"position": pl.Int32, "alias": TEXT, "dependency": TEXT, "req": TEXT, "kind": TEXT, "optional": FLAG}
    | {"default_features": FLAG, "features": TEXTS, "target": TEXT, "registry": TEXT, "extra": TEXT},
    key=("crate", "version", "position"),
    references=OF_A_RELEASE,
    notes={"features": "The dependency's features that the declaration asks for."},
)
FEATURES = Table(
    "features",
    "One row per feature of a release, with `features2` merged in and implicit features added.",
    RELEASE | {"feature": TEXT, "enables": TEXTS, "implicit": FLAG, "from_features2": FLAG},
    key=("crate", "version", "feature"),
    references=OF_A_RELEASE,
)
FEATURE_VALUES = Table(
    "feature_values",
    "One row per entry of a feature's `enables`, taken apart.",
    RELEASE
    | {"feature": TEXT, "position": pl.Int32, "value": TEXT, "kind": TEXT}
    | {"alias": TEXT, "enabled_feature": TEXT, "weak": FLAG},
    key=("crate", "version", "feature", "position"),
    references=OF_A_RELEASE,
    notes={"kind": "`feature` for `a`, `dependency` for `dep:a`, `dependency_feature` for `a/b` and `a?/b`."},
)
EVENTS = Table(
    "events",
    "One row per observed change of a release, oldest first. It accumulates across refreshes.",
    {"observed_at": TIME} | RELEASE | {"event": TEXT, "previous_record": TEXT},
)
REMOVED_VERSIONS = Table(
    "removed_versions",
    "One row per removal of a release, oldest first. It is kept even if the release returns.",
    RELEASE | {"removed_at": TIME, "record": TEXT},
)
RECORDS = Table(
    "internal.records",
    "One row per record read, duplicates included: what a refresh starts from and an export writes back.",
    RELEASE | ORIGIN | {"sidecar": FLAG, "canonical": FLAG, "winner": FLAG, "size": pl.Int64, "record": TEXT},
)
UNREADABLE = Table(
    "internal.unreadable",
    "One row per piece of input that is not a release record.",
    ORIGIN | {"reason": TEXT, "raw": TEXT},
)
DUPLICATES = Table(
    "internal.duplicates",
    "One row per record that lost to a different record of the same release.",
    UNREADABLE.columns,
)
SOURCES = Table("internal.sources", "One row per source.", {"source": pl.Int32, "source_name": TEXT})
UNITS = Table(
    "internal.units",
    "One row per file of a source, with the fingerprint that tells whether it changed.",
    {"source": pl.Int32, "unit": TEXT, "fingerprint": TEXT},
)
CONFIGS = Table(
    "internal.configs",
    "One row per `config.json` that gives a download address.",
    {"source": pl.Int32, "unit": TEXT, "download": TEXT},
)

# These share their partitions: part N of each holds the same range of crate names.
PARTITIONED = (VERSIONS, DEPENDENCIES, FEATURES, FEATURE_VALUES, RECORDS, DUPLICATES)
LOADED = (*PARTITIONED, EVENTS, REMOVED_VERSIONS, UNREADABLE, SOURCES, UNITS, CONFIGS)
