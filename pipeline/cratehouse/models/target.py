"""Where models are built: in a build's staged snapshot, or in a folder that `preview` throws away."""

import re
from collections.abc import Callable
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from pathlib import Path

from cratehouse.common.database import Connection
from cratehouse.models.sql_files import with_described_columns
from cratehouse.warehouse.catalog import definition
from cratehouse.warehouse.layout import new_part
from cratehouse.warehouse.manifest import Entry, Manifest, Snapshot


def time_after(published: Manifest | None) -> datetime:
    """The time of a build. History needs a later one than the last, also within a second or if the clock goes back."""
    now = datetime.now(UTC).replace(microsecond=0)
    return max(now, published.created_at + timedelta(seconds=1)) if published else now


@dataclass(frozen=True)
class Target:
    db: Connection
    snapshot: Path
    # For files that nothing needs afterwards.
    work: Path
    published: Snapshot | None
    now: datetime
    is_preview: bool = False
    # Gives a file of the published snapshot a second name. A hard link cannot leave its file system.
    share: Callable[[Path, Path], None] = Path.hardlink_to

    @property
    def published_entries(self) -> dict[str, Entry]:
        return {entry.name: entry for entry in self.published.manifest.entries} if self.published else {}

    def define(self, entry: Entry) -> Entry:
        """Makes the entry known to the connection. That of a preview is read-only, and takes temporary objects."""
        statement = definition(entry, self.snapshot)
        if self.is_preview:
            statement = re.sub(r"(?i)\ACREATE\s+(OR\s+REPLACE\s+)?", "CREATE TEMP ", statement)
        self.db.execute(statement)
        return with_described_columns(self.db, entry)

    def place(self, files: list[Path], table: str) -> None:
        """Makes these files of `work` or of the published snapshot the table's parts."""
        for number, file in enumerate(files):
            part = new_part(self.snapshot, table, number)
            if file.is_relative_to(self.work):
                file.rename(part)
            else:
                self.share(part, file)
