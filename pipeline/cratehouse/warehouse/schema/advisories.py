"""The tables that the advisory databases fill."""

import polars as pl

from cratehouse.common.columns import FLAG, TEXT, TEXTS
from cratehouse.warehouse.schema.table import Table

ADVISORIES = Table(
    "advisories",
    "One row per advisory and crate that it is about, from every database. Empty without `--advisories`.",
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
        "database": TEXT,
        "flaw": TEXT,
    },
    key=("advisory", "crate"),
    notes={
        "advisory": "The advisory's identifier, such as `RUSTSEC-2020-0071`.",
        "crate": "The crate that the advisory is about, spelled as in the index, which may lack it.",
        "kind": "`vulnerability`, or for an informational advisory `unsound`, `unmaintained` or `notice`.",
        "title": "The advisory's title.",
        "withdrawn": "Whether the advisory was withdrawn. It then affects nothing.",
        "reported_on": "The day on which the problem was disclosed.",
        "withdrawn_on": "The day on which the advisory was withdrawn, or NULL.",
        "aliases": "The problem's other identifiers, such as CVE and GHSA. A flaw's own row also has its duplicates'.",
        "related": "The identifiers of related problems.",
        "cvss": "The CVSS vector, of version 3 or 4, or NULL. A flaw's own row takes another record's if need be.",
        "patched": "The ranges of versions that hold the fix. They are intervals, not Cargo requirements.",
        "unaffected": "The ranges of versions that never had the problem.",
        "categories": "RustSec's categories, such as `memory-corruption`. A malware report has `malicious`.",
        "keywords": "The advisory's keywords.",
        "affected_os": "The operating systems that the problem is limited to. Empty for all.",
        "affected_arch": "The processor architectures that the problem is limited to. Empty for all.",
        "affected_functions": "The paths of the affected functions, where the advisory names them.",
        "url": "Where to read more, or NULL.",
        "registry": "The crate's registry where that is not crates.io. Such an advisory is matched with nothing.",
        "license": "The licence of the advisory's text, or NULL. `CC-BY-4.0` asks for credit to its `url`.",
        "description": "The advisory's text, in Markdown.",
        "score": "The score of the CVSS vector, from 0 to 10. NULL without a vector that can be read.",
        "severity": "`none`, `low`, `medium`, `high` or `critical`: the score in words, else GitHub's word, or NULL.",
        "database": "Who wrote it: `rustsec`, `github`, `malicious-packages`, or else the identifier's prefix.",
        "flaw": "One identifier for the crate's records that describe the same flaw, RustSec's where there is one.",
    },
)
ADVISORY_RECORDS = Table(
    "internal.advisory_records",
    "One row per advisory file and crate, as it was last read. A file or a database that cannot be read keeps these.",
    {name: type for name, type in ADVISORIES.columns.items() if name != "flaw"}
    | {"source": TEXT, "path": TEXT, "modified_at": pl.Float64},
    notes=ADVISORIES.notes
    | {
        "crate": "The crate, spelled as in the file.",
        "source": "The advisory database, as `build` was given it.",
        "modified_at": "When an OSV record last changed, in seconds since 1970. NULL in RustSec's format.",
    },
)
UNREADABLE_ADVISORIES = Table(
    "internal.unreadable_advisories",
    "One row per advisory file that was not loaded, and crate that it seems to be about.",
    {"path": TEXT, "line": pl.Int64, "reason": TEXT, "raw": TEXT, "source": TEXT, "crate": TEXT, "advisory": TEXT},
    notes={
        "reason": "Why the advisory was not loaded.",
        "raw": "The start of the file.",
        "source": "The advisory database, as `build` was given it.",
        "crate": "The crate in whose folder the file lies, or that it names. NULL if there is none.",
        "advisory": "The identifier that the file seems to have.",
    },
)

ADVISORY_TABLES = (ADVISORIES, ADVISORY_RECORDS, UNREADABLE_ADVISORIES)
