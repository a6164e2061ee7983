"""The tables that the index fills."""

import polars as pl

from cratehouse.common.columns import FLAG, ORIGIN, REJECT, RELEASE, TEXT, TEXTS, TIME
from cratehouse.warehouse.schema.table import OF_A_RELEASE, Table

# The columns that name a release, a unit of a source, and a file of a source.
KEY = ["crate", "version"]
UNIT = ["source", "unit"]
FILE = ["source", "path"]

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
        "registry": TEXT,
    },
    key=("crate", "version"),
    partitioned=True,
)
DEPENDENCIES = Table(
    "dependencies",
    "One row per dependency that a release declares.",
    {
        **RELEASE,
        "position": pl.Int32,
        "alias": TEXT,
        "dependency": TEXT,
        "req": TEXT,
        "kind": TEXT,
        "optional": FLAG,
        "default_features": FLAG,
        "features": TEXTS,
        "target": TEXT,
        "registry": TEXT,
        "extra": TEXT,
        "dependency_registry": TEXT,
    },
    key=("crate", "version", "position"),
    references=OF_A_RELEASE,
    partitioned=True,
    has_page_index=True,
    notes={
        "features": "The dependency's features that the declaration asks for.",
        "registry": "The address of the index that the dependency comes from, as written. NULL for the release's own.",
        "dependency_registry": "The registry that the dependency is looked up in. NULL if it is not in the warehouse.",
    },
)
FEATURES = Table(
    "features",
    "One row per feature of a release, with `features2` merged in and implicit features added.",
    RELEASE | {"feature": TEXT, "enables": TEXTS, "implicit": FLAG, "from_features2": FLAG},
    key=("crate", "version", "feature"),
    references=OF_A_RELEASE,
    partitioned=True,
    has_page_index=True,
)
FEATURE_VALUES = Table(
    "feature_values",
    "One row per entry of a feature's `enables`, taken apart.",
    RELEASE
    | {"feature": TEXT, "position": pl.Int32, "value": TEXT, "kind": TEXT}
    | {"alias": TEXT, "enabled_feature": TEXT, "weak": FLAG},
    key=("crate", "version", "feature", "position"),
    made_from=("features",),
    references=OF_A_RELEASE,
    partitioned=True,
    notes={"kind": "`feature` for `a`, `dependency` for `dep:a`, `dependency_feature` for `a/b` and `a?/b`."},
)
REGISTRIES = Table(
    "registries",
    "One row per registry in the build, in the order in which they were named.",
    {"registry": TEXT, "url": TEXT, "is_crates_io": FLAG, "crate_count": pl.Int32},
    notes={
        "url": "The address of the registry's index. NULL for a private one that `--registry` does not name.",
        "is_crates_io": "Whether it is crates.io, or a mirror that stands in for it.",
        "crate_count": "How many of its crates the warehouse holds.",
    },
)
EVENTS = Table(
    "events",
    "One row per observed change of a release, oldest first. It accumulates across refreshes.",
    {"observed_at": TIME} | RELEASE | {"event": TEXT, "previous_record": TEXT},
    made_from=("versions",),
    is_history=True,
)
REMOVED_VERSIONS = Table(
    "removed_versions",
    "One row per removal of a release, oldest first. It is kept even if the release returns.",
    RELEASE | {"removed_at": TIME, "record": TEXT},
    made_from=("versions",),
    is_history=True,
)
RECORDS = Table(
    "internal.records",
    "One row per record read, duplicates included: what a refresh starts from and an export writes back.",
    RELEASE | ORIGIN | {"sidecar": FLAG, "canonical": FLAG, "winner": FLAG, "size": pl.Int64, "record": TEXT},
    partitioned=True,
    # A group is about 3 MB of lines, which is what history and export must unpack to read one crate.
    rows_per_group=2_048,
)
CRATE_FILES = Table(
    "internal.crate_files",
    "One row per crate and unit that holds records of it, with what a refresh must know of those that it leaves alone.",
    {"crate": TEXT, "source": pl.Int32, "unit": TEXT, "size": pl.Int64, "names_crates_io": FLAG},
    partitioned=True,
)
UNREADABLE = Table(
    "internal.unreadable",
    "One row per piece of input that is not a release record.",
    REJECT,
)
DUPLICATES = Table(
    "internal.duplicates",
    "One row per record that lost to a different record of the same release.",
    REJECT,
    partitioned=True,
)
SOURCES = Table("internal.sources", "One row per source.", {"source": pl.Int32, "source_name": TEXT, "registry": TEXT})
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
# The tables in which a refresh puts new releases into a file of their own.
OF_RELEASES = (VERSIONS, DEPENDENCIES, FEATURES, FEATURE_VALUES, RECORDS)
PARTITIONED = (*OF_RELEASES, CRATE_FILES, DUPLICATES)
NORMALIZED = (*PARTITIONED, REGISTRIES, UNREADABLE, SOURCES, UNITS, CONFIGS)
INDEX_TABLES = (*NORMALIZED, EVENTS, REMOVED_VERSIONS)
