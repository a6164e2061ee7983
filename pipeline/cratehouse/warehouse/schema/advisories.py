"""The tables that the advisory database fills."""

import polars as pl

from cratehouse.common.columns import FLAG, TEXT, TEXTS
from cratehouse.warehouse.schema.table import Table

ADVISORIES = Table(
    "advisories",
    "One row per RustSec advisory about a crate. Empty without `--advisories`.",
    {
        "advisory": TEXT,
        "crate": TEXT,
        "kind": TEXT,
        "title": TEXT,
        "withdrawn": FLAG,
        "reported_on": pl.Date,
        "withdrawn_on": pl.Date,
        "aliases": TEXTS,
        "related": TEXTS,
        "cvss": TEXT,
        "patched": TEXTS,
        "unaffected": TEXTS,
        "categories": TEXTS,
        "keywords": TEXTS,
        "affected_os": TEXTS,
        "affected_arch": TEXTS,
        "affected_functions": TEXTS,
        "url": TEXT,
        "registry": TEXT,
        "license": TEXT,
        "description": TEXT,
        "score": pl.Float64,
        "severity": TEXT,
    },
    key=("advisory",),
    notes={
        "advisory": "The advisory's identifier, such as `RUSTSEC-2020-0071`.",
        "crate": "The crate that the advisory is about. The index may lack it.",
        "kind": "`vulnerability`, or for an informational advisory `unsound`, `unmaintained` or `notice`.",
        "title": "The advisory's title.",
        "withdrawn": "Whether the advisory was withdrawn. It then affects nothing.",
        "reported_on": "The day on which the problem was disclosed.",
        "withdrawn_on": "The day on which the advisory was withdrawn, or NULL.",
        "aliases": "The problem's identifiers in other databases, such as CVE and GHSA.",
        "related": "The identifiers of related problems.",
        "cvss": "The CVSS vector, of version 3 or 4, or NULL.",
        "patched": "The ranges of versions that hold the fix. They are intervals, not Cargo requirements.",
        "unaffected": "The ranges of versions that never had the problem.",
        "categories": "RustSec's categories of the problem, such as `memory-corruption`.",
        "keywords": "The advisory's keywords.",
        "affected_os": "The operating systems that the problem is limited to. Empty for all.",
        "affected_arch": "The processor architectures that the problem is limited to. Empty for all.",
        "affected_functions": "The paths of the affected functions, where the advisory names them.",
        "url": "Where to read more, or NULL.",
        "registry": "The crate's registry where that is not crates.io. Such an advisory is matched with nothing.",
        "license": "The licence of the advisory's text. `CC-BY-4.0` asks for credit to its `url`.",
        "description": "The advisory's text, in Markdown.",
        "score": "The score of the CVSS vector, from 0 to 10. NULL without a vector that can be read.",
        "severity": "The score in words: `none`, `low`, `medium`, `high` or `critical`. NULL without a score.",
    },
)
UNREADABLE_ADVISORIES = Table(
    "internal.unreadable_advisories",
    "One row per advisory file that was not loaded.",
    {"path": TEXT, "line": pl.Int64, "reason": TEXT, "raw": TEXT, "source": TEXT, "crate": TEXT},
    notes={
        "reason": "Why the advisory was not loaded.",
        "raw": "The start of the file.",
        "source": "The advisory database, as `build` was given it.",
        "crate": "The crate in whose folder the file lies.",
    },
)

ADVISORY_TABLES = (ADVISORIES, UNREADABLE_ADVISORIES)
