"""The tables that the database dump fills."""

import polars as pl

from cratehouse.common.columns import RELEASE, TEXT, TEXTS, TIME
from cratehouse.warehouse.schema.table import Table

CRATE_METADATA = Table(
    "crate_metadata",
    "One row per crate in the crates.io database dump. Empty without `--dump`.",
    {
        "crate": TEXT,
        "description": TEXT,
        "repository": TEXT,
        "homepage": TEXT,
        "documentation": TEXT,
        "downloads": pl.Int64,
        "recent_downloads": pl.Int64,
        "keywords": TEXTS,
        "categories": TEXTS,
    },
    key=("crate",),
    notes={
        "description": "The crate's description, or NULL.",
        "repository": "The address of the crate's source repository, or NULL.",
        "homepage": "The address of the crate's home page, or NULL.",
        "documentation": "The address of the crate's documentation, or NULL.",
        "downloads": "How often the crate was downloaded, in all its versions.",
        "recent_downloads": "The downloads on the days that the dump lists, which are the last 90.",
        "keywords": "The crate's keywords, sorted.",
        "categories": "The slugs of the crate's categories, sorted.",
    },
)
VERSION_METADATA = Table(
    "version_metadata",
    "One row per release in the crates.io database dump. Empty without `--dump`.",
    {
        **RELEASE,
        "license": TEXT,
        "crate_size": pl.Int64,
        "downloads": pl.Int64,
        "published_at": TIME,
        "published_by": TEXT,
    },
    key=("crate", "version"),
    notes={
        "license": "The release's licence expression as written, or NULL.",
        "crate_size": "The size of the `.crate` file in bytes, or NULL.",
        "downloads": "How often the release was downloaded.",
        "published_at": "When the release was published, in UTC, cut to seconds as in the index.",
        "published_by": "The login of the user who published it. NULL where crates.io did not record that.",
    },
)
CRATE_OWNERS = Table(
    "crate_owners",
    "One row per owner of a crate in the crates.io database dump. Empty without `--dump`.",
    {"crate": TEXT, "owner": TEXT, "kind": TEXT, "owner_id": pl.Int64},
    key=("crate", "kind", "owner_id"),
    notes={
        "owner": "The user's GitHub login, or the team's, such as `github:org:team`. NULL if the dump lacks the owner.",
        "kind": "`user` or `team`.",
        "owner_id": "The number of the user or team on crates.io. A login can pass to another account.",
    },
)

DUMP_TABLES = (CRATE_METADATA, VERSION_METADATA, CRATE_OWNERS)
