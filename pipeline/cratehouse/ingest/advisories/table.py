"""Makes the table `advisories` from the records of all databases, with each crate spelled as in the other tables."""

from pathlib import Path

import polars as pl

from cratehouse.common.crates_io import canonical_name
from cratehouse.common.locations import OFFICIAL
from cratehouse.ingest.advisories.flaws import with_flaws
from cratehouse.ingest.index.names import plain
from cratehouse.warehouse.schema.advisories import ADVISORIES, ADVISORY_RECORDS


def write_advisories(crates: pl.DataFrame, snapshot: Path) -> None:
    """Writes `advisories` from the snapshot's advisory records. `crates` has each `crate` with its `registry`."""
    records = ADVISORY_RECORDS.scan(snapshot).collect()
    spellings = _spellings(records["crate"], crates)
    ADVISORIES.write(with_flaws(_one_copy_each(records.with_columns(pl.col("crate").replace(spellings)))), snapshot)


def _spellings(names: pl.Series, crates: pl.DataFrame) -> dict[str, str]:
    """Maps each name in an advisory to the crate that it means. A crate that the index lacks gets one spelling too."""
    canonical = {name: canonical_name(name) for name in names.unique().sort()}
    named = crates.with_columns(name=plain("crate", pl.col("registry")))
    named = named.filter(pl.col("name").str.to_lowercase().str.replace_all("_", "-").is_in([*canonical.values()]))
    official = dict(named.filter(registry=OFFICIAL).select("name", "crate").sort("name").rows())
    of_others = set(named.filter(pl.col("registry") != OFFICIAL)["crate"])
    chosen = {key: f"{OFFICIAL}/{name}" if name in of_others else name for name, key in canonical.items()}
    chosen |= {canonical_name(name): crate for name, crate in official.items()}
    return {name: official.get(name, chosen[key]) for name, key in canonical.items()}


def _one_copy_each(records: pl.DataFrame) -> pl.DataFrame:
    """Keeps one copy of each record about a crate: the one in RustSec's format, or else the latest."""
    # A later copy of an OSV record may name fewer crates. A last good copy beside it is older, and stays.
    modified = pl.col("modified_at")
    is_outdated = modified.max().over("advisory", "source") < modified.max().over("advisory")
    current = records.filter(modified.is_null() | ~is_outdated).sort(modified.is_not_null(), maintain_order=True)
    return current.unique(["advisory", "crate"], keep="first", maintain_order=True).sort("advisory", "crate")
