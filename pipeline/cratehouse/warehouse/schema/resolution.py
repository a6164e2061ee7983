"""The tables that resolution writes."""

import polars as pl

from cratehouse.common.columns import RELEASE, TEXT, TEXTS
from cratehouse.warehouse.schema.table import OF_A_RELEASE, Table

LOCKFILES = Table(
    "lockfiles",
    "One row per package in the lockfile of a crate's default version with default features, itself included.",
    {"root": TEXT, "root_version": TEXT} | RELEASE | {"depth": pl.Int32, "parent": TEXT, "parent_version": TEXT},
    key=("root", "crate", "version"),
    references=OF_A_RELEASE,
    partitioned=True,
)
RESOLUTIONS = Table(
    "resolutions",
    "One row per crate: how its default version resolves with default features.",
    RELEASE | {"status": TEXT, "reason": TEXT, "package_count": pl.Int32},
    key=("crate",),
    partitioned=True,
    references=("(crate, version) -> crates (crate, default_version)",),
    notes={"reason": "The requirement or conflict behind the status. NULL when it is `exact`."},
)

NOTES = Table(
    "internal.resolution_notes",
    "One row per crate: the requirements that its resolution cannot avoid, and the crates it consulted in vain.",
    {"crate": TEXT, "unavoidable": pl.List(pl.UInt64), "consulted": TEXTS},
    key=("crate",),
    partitioned=True,
)

RESOLVED = (LOCKFILES, RESOLUTIONS, NOTES)
