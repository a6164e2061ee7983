"""One advisory database as an input of a build."""

import polars as pl

from cratehouse.common.database import Connection
from cratehouse.common.errors import CratehouseError
from cratehouse.common.locations import advisory_databases
from cratehouse.ingest.advisories.files import find_files
from cratehouse.ingest.advisories.records import read_records
from cratehouse.ingest.inputs import SideInput
from cratehouse.warehouse.layout import DataFolder
from cratehouse.warehouse.manifest import Settings
from cratehouse.warehouse.schema.advisories import ADVISORY_RECORDS, UNREADABLE_ADVISORIES
from cratehouse.warehouse.staging import Staging

# Without `--allow-shrink`, this share of the advisories may go. They are withdrawn rather than deleted, so few do.
_MOST_GONE = 0.1


class AdvisoryDatabase(SideInput):
    """RustSec's database or a set of OSV records, which fills the internal tables that `advisories` is made from."""

    option = "advisories"
    tables = (ADVISORY_RECORDS, UNREADABLE_ADVISORIES)

    def __init__(self, data: DataFolder, staging: Staging, settings: Settings, part: int, allow_shrink: bool) -> None:
        self.locations, self.allow_shrink = advisory_databases(settings), allow_shrink
        super().__init__(data, staging, self.locations[part], part)

    def fetch(self) -> str:
        self.found = find_files(self.location, self.data)
        return self.found.fingerprint or ""

    def write_tables(self, db: Connection) -> str:
        records = read_records(self.location, self.found.files())
        rows, rejects = map(self.staging.published_rows, self.tables)
        if not self.allow_shrink:
            # The rows that were only kept for an unreadable file do not count as lost.
            readable = rows.filter(source=self.location).join(rejects, on=["source", "path"], how="anti")
            refuse_lost_advisories(readable, records.rows, self.location)
        # A database that is no longer named may have moved to this one's place.
        others = [location for location in self.locations if location != self.location]
        last_good = rows.filter(~pl.col("source").is_in(others)).with_columns(source=pl.lit(self.location))
        for table, content in zip(self.tables, records.with_last_good(last_good), strict=True):
            table.write(content, self.staging.snapshot, self.part)
        return f"{records.rows['advisory'].n_unique():,} advisories"


def refuse_lost_advisories(old: pl.DataFrame, new: pl.DataFrame, locations: str) -> None:
    """Raises if `new` lacks more than one of the advisories in `old`, and more than a tenth of them."""
    before, after = (rows.select("advisory").unique() for rows in (old, new))
    gone = len(before.join(after, on="advisory", how="anti"))
    if gone > max(1, _MOST_GONE * len(before)):
        raise CratehouseError(
            f"{gone:,} of the warehouse's {len(before):,} advisories are gone from --advisories, or cannot be read, "
            f"in {locations}. If that is right, build again with --allow-shrink."
        )
