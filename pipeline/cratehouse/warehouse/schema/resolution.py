"""Declares the tables that the dependency solver fills, such as each crate's lockfile."""

import polars as pl

from cratehouse.common.columns import FLAG, RELEASE, TEXT, TEXTS
from cratehouse.warehouse.schema.table import OF_A_RELEASE, Table

_PACKAGE_OF_A_ROOT = {"root": TEXT, "root_version": TEXT} | RELEASE
# Each group of rows repeats the whole dictionary of each column.
_ONE_GROUP = 1 << 20

_SOLVER_INPUTS = ("crates", "versions", "dependencies", "features", "internal.uses")

LOCKFILES = Table(
    "lockfiles",
    "One row per package in the lockfile of a crate's default version with default features, itself included.",
    _PACKAGE_OF_A_ROOT
    | {"depth": pl.Int32, "parent": TEXT, "parent_version": TEXT, "features": TEXTS, "is_built": FLAG},
    key=("root", "crate", "version"),
    made_from=_SOLVER_INPUTS,
    references=OF_A_RELEASE,
    notes={"features": "The features that the lockfile turns on in the package, sorted."},
    partitioned=True,
    rows_per_group=_ONE_GROUP,
)
RESOLUTIONS = Table(
    "resolutions",
    "One row per crate: how its default version resolves with default features.",
    RELEASE | {"status": TEXT, "reason": TEXT, "package_count": pl.Int32, "reason_code": TEXT},
    key=("crate",),
    made_from=_SOLVER_INPUTS,
    partitioned=True,
    references=("(crate, version) -> crates (crate, default_version)",),
    notes={"reason": "The requirement or conflict behind the status. NULL when it is `exact`."},
)
# A package has the same edges in many lockfiles. As one text, Parquet's dictionary holds them once for each part.
LOCKED_EDGES = Table(
    "internal.locked_edges",
    "One row per row of `lockfiles` whose package depends on another, with its `edges` for `internal.edges_in`.",
    _PACKAGE_OF_A_ROOT | {"edges": TEXT},
    made_from=("lockfiles",),
    partitioned=True,
    rows_per_group=_ONE_GROUP,
)
SEARCHES = Table(
    "internal.searches",
    "One row per crate, with what a refresh must know of the search for its lockfile.",
    {"root": TEXT, "passed_over": TEXTS, "digest": pl.Int64},
    key=("root",),
    made_from=("lockfiles",),
    notes={
        "passed_over": "The crates that the search looked at and the lockfile does not hold.",
        "digest": "A hash of all rows that the search gave, by which a refresh tells whether they have changed.",
    },
    partitioned=True,
)
# Grouping `lockfiles` for this takes a query 25 CPU seconds, and the solver's arrays one.
REPEATED_CRATES = Table(
    "internal.repeated_crates",
    "The rows of `duplicate_packages`.",
    {"root": TEXT, "root_version": TEXT, "crate": TEXT, "locked_versions": TEXTS},
    made_from=("lockfiles",),
    partitioned=True,
)

# Its parts are cut by the roots. Counting one crate's rows in `lockfiles` takes a query a second.
REACH_COUNTS = Table(
    "internal.reach_counts",
    "One row per partition and `crate`, with how many lockfiles there build it and hold it, its own included.",
    {"crate": TEXT, "built_by_count": pl.Int32, "locked_by_count": pl.Int32},
    made_from=("lockfiles",),
)

SOLVED = (LOCKFILES, RESOLUTIONS, LOCKED_EDGES, SEARCHES, REPEATED_CRATES)
RESOLVED = (*SOLVED, REACH_COUNTS)
