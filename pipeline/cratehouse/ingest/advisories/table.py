"""Makes the table `advisories` from the records of all databases, with each crate spelled as in the other tables."""

from pathlib import Path

import polars as pl

from cratehouse.common.frames import query_frames
from cratehouse.common.locations import OFFICIAL
from cratehouse.ingest.advisories.flaws import with_flaws
from cratehouse.warehouse.schema.advisories import ADVISORIES, ADVISORY_RECORDS


def write_advisories(crates: pl.DataFrame, snapshot: Path) -> None:
    """Writes `advisories` from the snapshot's advisory records. `crates` has each `crate` with its `registry`."""
    records = ADVISORY_RECORDS.scan(snapshot).collect()
    numbered = records.select("advisory", "crate", "source", "modified_at").with_row_index("position")
    chosen = query_frames("advisories/current_records", {"official": OFFICIAL}, records=numbered, crates=crates)
    ADVISORIES.write(with_flaws(records[chosen["position"]].with_columns(chosen["crate"])), snapshot)
